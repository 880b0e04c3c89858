moebench_test(launch_rules SOURCES gpu_choice_test.cpp launcher_test.cpp thread_cores_test.cpp
              warnings_test.cpp LIBRARIES moebench_run_launch moebench::comm)
moebench_test(preflight LAUNCHES SOURCES preflight_test.cpp LIBRARIES moebench_record)
moebench_test(hosts LAUNCHES SOURCES hosts_test.cpp LIBRARIES moebench_record)
moebench_preload(report_cpus report_cpus.cpp)
moebench_test_file(hosts REPORT_CPUS_LIBRARY report_cpus)
moebench_test(slurm LAUNCHES SOURCES slurm_test.cpp)
set_tests_properties(slurm PROPERTIES SKIP_REGULAR_EXPRESSION "no Slurm here: ")
moebench_test(launch SOURCES launch_test.cpp RANKS 2 LIBRARIES moebench_run_launch moebench::comm)
