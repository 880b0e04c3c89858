moebench_test(nccl_tests LAUNCHES SOURCES log_test.cpp command_test.cpp flags_test.cpp
              LIBRARIES moebench_report)
moebench_test_file(nccl_tests FLIP_BIT_LIBRARY flip_bit)
target_compile_definitions(nccl_tests_test PRIVATE LINKS_DIR="${PROJECT_BINARY_DIR}/libexec/moebench")
if(TARGET moebench-sim)
  moebench_test_file(nccl_tests MOEBENCH_SIM_PROGRAM moebench-sim)
endif()
