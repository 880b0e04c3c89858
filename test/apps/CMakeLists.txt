add_library(flip_bit SHARED flip_bit.cpp)
target_link_libraries(flip_bit PRIVATE MPI::MPI_CXX)

# NAME_test.cpp becomes the test NAME_command.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.cpp)
foreach(source IN LISTS sources)
  string(REPLACE _test.cpp "" name ${source})
  moebench_test(${name}_command LAUNCHES SOURCES ${source} LIBRARIES moebench_record)
  moebench_test_file(${name}_command FLIP_BIT_LIBRARY flip_bit)
endforeach()
