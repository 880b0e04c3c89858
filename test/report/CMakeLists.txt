moebench_test(report SOURCES report_test.cpp LIBRARIES moebench_report)

add_executable(large_run large_run.cpp)
target_link_libraries(large_run PRIVATE moebench_record)
