moebench_test(record LAUNCHES SOURCES claim_test.cpp damage_test.cpp format_test.cpp keys_test.cpp
                                      record_test.cpp release_test.cpp sync_test.cpp
              LIBRARIES moebench_report)
