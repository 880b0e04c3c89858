moebench_test(record SOURCES format_test.cpp record_test.cpp LIBRARIES moebench_report)
