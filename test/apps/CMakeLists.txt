add_library(flip_bit SHARED flip_bit.cpp)
target_link_libraries(flip_bit PRIVATE MPI::MPI_CXX)

foreach(name moe coll p2p usage)
  moebench_test(${name}_command LAUNCHES SOURCES ${name}_test.cpp LIBRARIES moebench_record)
  add_dependencies(${name}_command_test flip_bit)
  target_compile_definitions(${name}_command_test PRIVATE FLIP_BIT_LIBRARY="$<TARGET_FILE:flip_bit>")
endforeach()
