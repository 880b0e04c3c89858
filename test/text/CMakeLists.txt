moebench_test(text SOURCES json_test.cpp table_reader_test.cpp text_test.cpp)
