# What test/gpu_kit.sh packs, with and without --simulated.
add_custom_target(gpu_kit_programs)
add_dependencies(gpu_kit_programs moebench comm_gpu_test comm_test kernels_cuda_test
                 kernels_cuda_benchmark moebench-sim comm_sim_test kernels_cuda_sim_test
                 kernels_cuda_sim_benchmark)

# The sanitizers' programs are too large for a kit.
if(MOEBENCH_SANITIZE)
  add_test(NAME gpu_kit COMMAND ${CMAKE_COMMAND} -E echo "skipped: a kit is made without sanitizers")
else()
  add_test(NAME gpu_kit COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/kit_test.sh" "${PROJECT_SOURCE_DIR}"
           "${PROJECT_BINARY_DIR}")
endif()
set_tests_properties(gpu_kit PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped: " PROCESSORS 2
                     TIMEOUT 600)
