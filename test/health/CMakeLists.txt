add_library(delay_rank SHARED delay_rank.cpp)
target_link_libraries(delay_rank PRIVATE MPI::MPI_CXX)

# Optimised, unlike the tests, because the simulations have millions of links.
add_library(health_cluster STATIC cluster.cpp)
target_link_libraries(health_cluster PUBLIC moebench_report)

add_executable(health_accuracy accuracy.cpp)
target_link_libraries(health_accuracy PRIVATE health_cluster)

moebench_test(health SOURCES diagnosis_test.cpp record_test.cpp schedule_test.cpp
              LIBRARIES health_cluster moebench_bench)

moebench_test(health_command LAUNCHES SOURCES command_test.cpp LIBRARIES moebench_record)
moebench_test_file(health_command DELAY_RANK_LIBRARY delay_rank)
moebench_test_file(health_command FLIP_BIT_LIBRARY flip_bit)
if(TARGET moebench-sim)
  moebench_test_file(health_command MOEBENCH_SIM_PROGRAM moebench-sim)
endif()
