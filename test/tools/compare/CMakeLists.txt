# Optimised, unlike the tests, since it draws millions of samples.
add_library(compare_simulation STATIC simulation.cpp)
target_link_libraries(compare_simulation PUBLIC moebench_tools_compare)
add_executable(compare_error_rates error_rates.cpp)
target_link_libraries(compare_error_rates PRIVATE compare_simulation)

moebench_test(compare LAUNCHES SOURCES statistics_test.cpp command_test.cpp logs_test.cpp
              LIBRARIES compare_simulation)
