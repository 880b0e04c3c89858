# Optimised, unlike the tests, because the simulations have millions of links.
add_library(health_cluster STATIC cluster.cpp mixed_faults.cpp)
target_link_libraries(health_cluster PUBLIC moebench_report moebench_bench moebench::comm)

add_executable(health_accuracy accuracy.cpp)
target_link_libraries(health_accuracy PRIVATE health_cluster)
add_executable(drain_accuracy drain_accuracy.cpp)
target_link_libraries(drain_accuracy PRIVATE health_cluster)

moebench_test(diagnose SOURCES diagnosis_test.cpp record_test.cpp verdict_test.cpp
              LIBRARIES health_cluster)
