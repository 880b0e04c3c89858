moebench_test(nccl_tests LAUNCHES SOURCES log_test.cpp command_test.cpp LIBRARIES moebench_report)
add_dependencies(nccl_tests_test flip_bit)
target_compile_definitions(nccl_tests_test PRIVATE
  FLIP_BIT_LIBRARY="$<TARGET_FILE:flip_bit>" LINKS_DIR="${PROJECT_BINARY_DIR}/libexec/moebench")
if(TARGET moebench-sim)
  add_dependencies(nccl_tests_test moebench-sim)
  target_compile_definitions(nccl_tests_test PRIVATE MOEBENCH_SIM_PROGRAM="$<TARGET_FILE:moebench-sim>")
endif()
