moebench_test(usage LAUNCHES SOURCES usage_test.cpp LIBRARIES moebench_record)
moebench_test_file(usage FLIP_BIT_LIBRARY flip_bit)
