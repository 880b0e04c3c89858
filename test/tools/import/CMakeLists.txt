moebench_test(import LAUNCHES SOURCES logs_test.cpp nccl_debug_test.cpp other_tools_test.cpp
              pasted_logs_test.cpp raw_test.cpp
              LIBRARIES moebench_tools_import)
