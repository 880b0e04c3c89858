# Optimised, unlike the tests, because the simulations have millions of links.
add_library(health_cluster STATIC cluster.cpp)
target_link_libraries(health_cluster PUBLIC moebench_report)

add_executable(health_accuracy accuracy.cpp)
target_link_libraries(health_accuracy PRIVATE health_cluster)

moebench_test(diagnose SOURCES diagnosis_test.cpp record_test.cpp
              LIBRARIES health_cluster moebench_bench moebench::comm)
