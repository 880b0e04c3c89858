moebench_test(plan SOURCES plan_test.cpp LIBRARIES moebench_predict LAUNCHES)
