moebench_test(gpu_e2e SOURCES benchmarks_test.cpp failures_test.cpp figures_test.cpp gpu_run.cpp
              nccl_ep_test.cpp LIBRARIES moebench_cuda_runtime moebench_record LAUNCHES)
target_compile_definitions(gpu_e2e_test PRIVATE MOEBENCH_HAVE_NCCL_EP=$<BOOL:${MOEBENCH_HAVE_NCCL_EP}>)
moebench_test_file(gpu_e2e MOEBENCH_SIM_PROGRAM moebench-sim)
moebench_test_file(gpu_e2e MOEBENCH_COMM_LIBRARY comm)
moebench_preload(watch_mpi watch_mpi.cpp)
moebench_test_file(gpu_e2e WATCH_MPI_LIBRARY watch_mpi)
set_property(TEST gpu_e2e APPEND PROPERTY ENVIRONMENT "GTEST_FILTER=-Hardware/*")

add_test(NAME gpu_e2e.hardware COMMAND gpu_e2e_test --gtest_filter=Hardware/*)
set_tests_properties(gpu_e2e.hardware PROPERTIES
  LABELS gpu TIMEOUT 1800 RUN_SERIAL ON ENVIRONMENT "${moebench_mpi_environment}"
  SKIP_REGULAR_EXPRESSION "no GPU: ")
