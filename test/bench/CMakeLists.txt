moebench_test(bench SOURCES launch_test.cpp values_test.cpp health/schedule_test.cpp
              health/load_test.cpp LIBRARIES moebench_bench moebench_report moebench::comm)
moebench_test(trials SOURCES domains_test.cpp trials_test.cpp RANKS 2
              LIBRARIES moebench_bench moebench::comm)

foreach(name coll moe p2p)
  moebench_test(${name}_command LAUNCHES SOURCES ${name}_test.cpp LIBRARIES moebench_record)
  moebench_test_file(${name}_command FLIP_BIT_LIBRARY flip_bit)
endforeach()

add_test(NAME health_faults
         COMMAND "${PROJECT_SOURCE_DIR}/test/run/launch/slurm.sh" --nodes 6 --leaves 3 --rails 2
                 --default-mpi pmix "${CMAKE_CURRENT_SOURCE_DIR}/health/cluster.sh"
                 $<TARGET_FILE:moebench>)
set_tests_properties(health_faults PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 RUN_SERIAL ON)

moebench_preload(delay_rank health/delay_rank.cpp)
moebench_test(health_command LAUNCHES SOURCES health/command_test.cpp LIBRARIES moebench_record)
moebench_test_file(health_command DELAY_RANK_LIBRARY delay_rank)
moebench_test_file(health_command FLIP_BIT_LIBRARY flip_bit)
if(TARGET moebench-sim)
  moebench_test_file(health_command MOEBENCH_SIM_PROGRAM moebench-sim)
endif()
