moebench_test(format SOURCES format_test.cpp LIBRARIES moebench_record moebench_report)
moebench_test(verdict SOURCES verdict_test.cpp LIBRARIES moebench_watchdog)

add_library(mishap SHARED mishap.cpp)
target_link_libraries(mishap PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
add_library(troubled_run STATIC troubled_run.cpp)
target_link_libraries(troubled_run PUBLIC moebench_support moebench_record)
target_compile_definitions(troubled_run PRIVATE MISHAP_LIBRARY="$<TARGET_FILE:mishap>")
target_compile_options(troubled_run PRIVATE -O0)
add_dependencies(troubled_run mishap)

foreach(name endings recovery slurm_faults)
  moebench_test(${name} LAUNCHES SOURCES ${name}_test.cpp LIBRARIES troubled_run)
endforeach()
