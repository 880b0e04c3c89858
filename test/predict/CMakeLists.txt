moebench_test(plan SOURCES plan_test.cpp prediction_test.cpp accuracy_test.cpp normal_test.cpp
              LIBRARIES moebench_report LAUNCHES)
