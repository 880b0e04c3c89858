moebench_test(launch_rules SOURCES launcher_test.cpp warnings_test.cpp LIBRARIES moebench_launch)
moebench_test(preflight LAUNCHES SOURCES preflight_test.cpp LIBRARIES moebench_record)
moebench_test(slurm LAUNCHES SOURCES slurm_test.cpp)
set_tests_properties(slurm PROPERTIES SKIP_REGULAR_EXPRESSION "no Slurm here: ")
