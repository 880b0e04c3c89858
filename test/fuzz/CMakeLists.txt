# The sources from elsewhere are compiled again: their layers would bring MPI and the kernels.
add_library(moebench_fuzz_targets STATIC targets.cpp
  "${PROJECT_SOURCE_DIR}/lib/tools/nccl_tests/flags.cpp"
  "${PROJECT_SOURCE_DIR}/lib/series/primitives/date_order.cpp"
  "${PROJECT_SOURCE_DIR}/lib/series/primitives/user_table.cpp")
target_include_directories(moebench_fuzz_targets PRIVATE "${PROJECT_SOURCE_DIR}/lib")
moebench_test_code(moebench_fuzz_targets)
target_link_libraries(moebench_fuzz_targets
  PUBLIC moebench_text
  PRIVATE moebench_tools_ab moebench_tools_import moebench_report moebench_topology moebench_workload)

moebench_test(fuzz SOURCES mutation_test.cpp sanitizers_test.cpp LIBRARIES moebench_fuzz_targets)
target_compile_definitions(fuzz_test PRIVATE MOEBENCH_SANITIZERS="${MOEBENCH_SANITIZE}")

# Always compiled, so that it cannot rot; run.sh makes the build that can link it.
add_library(moebench_fuzz_entry OBJECT fuzzer.cpp)
target_link_libraries(moebench_fuzz_entry PUBLIC moebench_fuzz_targets)
if(MOEBENCH_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE moebench_fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
