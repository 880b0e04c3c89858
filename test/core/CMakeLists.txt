moebench_test(core
  SOURCES json_test.cpp names_test.cpp numbers_test.cpp table_reader_test.cpp text_test.cpp
  LIBRARIES moebench_core)
set_property(SOURCE names_test.cpp
             PROPERTY COMPILE_DEFINITIONS MOEBENCH_SOURCES="${PROJECT_SOURCE_DIR}")
