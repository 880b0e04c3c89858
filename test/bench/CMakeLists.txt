moebench_test(bench SOURCES launch_test.cpp values_test.cpp health/schedule_test.cpp
              health/load_test.cpp LIBRARIES moebench_bench moebench_report moebench::comm)
moebench_test(trials SOURCES domains_test.cpp trials_test.cpp RANKS 2
              LIBRARIES moebench_bench moebench::comm)

foreach(name coll moe p2p)
  moebench_test(${name}_command LAUNCHES SOURCES ${name}_test.cpp LIBRARIES moebench_record)
  moebench_test_file(${name}_command FLIP_BIT_LIBRARY flip_bit)
endforeach()

moebench_preload(delay_rank health/delay_rank.cpp)
moebench_test(health_command LAUNCHES SOURCES health/command_test.cpp LIBRARIES moebench_record)
moebench_test_file(health_command DELAY_RANK_LIBRARY delay_rank)
moebench_test_file(health_command FLIP_BIT_LIBRARY flip_bit)
if(TARGET moebench-sim)
  moebench_test_file(health_command MOEBENCH_SIM_PROGRAM moebench-sim)
endif()
