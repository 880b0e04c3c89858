moebench_test(base SOURCES names_test.cpp numbers_test.cpp)
set_property(SOURCE names_test.cpp
             PROPERTY COMPILE_DEFINITIONS MOEBENCH_SOURCES="${PROJECT_SOURCE_DIR}")
