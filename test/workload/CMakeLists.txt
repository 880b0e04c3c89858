moebench_test(workload SOURCES model_test.cpp replay_test.cpp routing_test.cpp
              LIBRARIES moebench_workload)
