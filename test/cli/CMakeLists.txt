moebench_test(cli SOURCES cli_test.cpp LIBRARIES moebench_cli)
