moebench_test(verdict SOURCES verdict_test.cpp LIBRARIES moebench_run_watchdog)
moebench_test(rendezvous SOURCES rendezvous_test.cpp LIBRARIES moebench_run_watchdog)

moebench_preload(mishap mishap.cpp)
add_library(troubled_run STATIC troubled_run.cpp)
target_link_libraries(troubled_run PUBLIC moebench_support moebench_record)
target_compile_definitions(troubled_run PRIVATE MISHAP_LIBRARY="$<TARGET_FILE:mishap>")
moebench_test_code(troubled_run)
add_dependencies(troubled_run mishap)

foreach(name endings recovery slurm_faults)
  moebench_test(${name} LAUNCHES SOURCES ${name}_test.cpp LIBRARIES troubled_run)
endforeach()
