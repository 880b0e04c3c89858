moebench_test(import LAUNCHES SOURCES logs_test.cpp raw_test.cpp LIBRARIES moebench_text)
