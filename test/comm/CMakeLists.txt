# The collectives by their definitions. They do real work, on up to 8 ranks that share the cores.
add_library(comm_reference STATIC reference.cpp "${PROJECT_SOURCE_DIR}/lib/bench/coll/layout.cpp")
target_include_directories(comm_reference PUBLIC "${PROJECT_SOURCE_DIR}/lib")
target_link_libraries(comm_reference PUBLIC moebench_comm_api moebench_support)
moebench_build_quickly(comm_reference)

add_library(comm_cases OBJECT moe_test.cpp collectives_test.cpp timeout_test.cpp layer.cpp)
target_link_libraries(comm_cases PUBLIC comm_reference)
moebench_test_code(comm_cases)
moebench_test(comm SOURCES on_host.cpp choices_test.cpp RANKS 1 2 3 4 7 LIBRARIES comm_cases moebench::comm)
moebench_test(comm_shm_moe SOURCES shm_moe_test.cpp threads_test.cpp layer.cpp on_host.cpp RANKS 2 3
              LIBRARIES comm_reference moebench::comm)

set(gpu_libraries "")
if(MOEBENCH_HAVE_CUDA)
  set(gpu_libraries moebench_kernels_cuda_sim moebench_sim_nccl)
  moebench_test(comm_sim SOURCES on_gpu.cpp moe_variants_test.cpp RANKS 3
                LIBRARIES comm_cases moebench_comm ${gpu_libraries})
  set_property(TEST comm_sim.np3 APPEND PROPERTY ENVIRONMENT EVERY_ROUTE=1
               OMPI_MCA_mpi_yield_when_idle=1)
  moebench_test(comm_domain SOURCES domain_test.cpp layer.cpp on_gpu.cpp RANKS 3
                LIBRARIES comm_reference moebench_comm ${gpu_libraries})
  set_property(TEST comm_domain.np3 APPEND PROPERTY ENVIRONMENT OMPI_MCA_mpi_yield_when_idle=1)
  moebench_test(comm_gpu SOURCES on_gpu.cpp RANKS 1 2
                LIBRARIES comm_cases moebench::comm moebench_base_cuda moebench_cuda_runtime)
  set_target_properties(comm_gpu_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set_tests_properties(comm_gpu.np1 comm_gpu.np2 PROPERTIES LABELS gpu
                       SKIP_REGULAR_EXPRESSION "no GPU: ")
endif()

if(MOEBENCH_HAVE_NCCL_EP)
  moebench_test(comm_nccl_ep SOURCES nccl_ep_test.cpp layer.cpp on_gpu.cpp RANKS 3
                LIBRARIES comm_reference moebench_comm ${gpu_libraries} moebench_sim_nccl_ep)
  set_property(TEST comm_nccl_ep.np3 APPEND PROPERTY ENVIRONMENT OMPI_MCA_mpi_yield_when_idle=1)
else()
  add_test(NAME comm_nccl_ep COMMAND ${CMAKE_COMMAND} -E echo
           "skipped: NCCL EP was not found, so set NCCL_EP_HOME")
  set_tests_properties(comm_nccl_ep PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endif()

moebench_test(comm_internals SOURCES internals_test.cpp RANKS 2 3
              LIBRARIES comm_reference moebench_comm ${gpu_libraries})
moebench_test(flags SOURCES flags_test.cpp LIBRARIES comm_reference moebench_comm ${gpu_libraries})

# The flag protocol again, with ThreadSanitizer compiled into everything that touches shared memory.
include(CheckCXXSourceRuns)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_runs("int main() {}" MOEBENCH_TSAN_RUNS)
if(MOEBENCH_TSAN_RUNS AND NOT MOEBENCH_SANITIZE)
  set(sources lib/comm/api/call.cpp lib/comm/api/peer_buffers.cpp lib/comm/shm/mailboxes.cpp
              lib/comm/shm/coll/node_collectives.cpp lib/comm/shm/coll/slices.cpp lib/comm/shm/coll/tree.cpp
              lib/comm/shm/coll/threaded.cpp lib/comm/shm/hierarchy.cpp lib/comm/shm/domains.cpp
              kernels/cpu/copy.cpp kernels/cpu/reduce.cpp)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/")
  moebench_test(flags_tsan SOURCES flags_test.cpp ${sources}
                LIBRARIES comm_reference moebench_kernels_cpu moebench_base_mpi PkgConfig::highway
                          PkgConfig::hwloc)
  target_compile_options(flags_tsan_test PRIVATE -O1 -g1 -fsanitize=thread -Wno-tsan
                         -DHWY_COMPILE_ONLY_SCALAR)
  target_link_options(flags_tsan_test PRIVATE -fsanitize=thread)
  set_target_properties(flags_tsan_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF
                        DISABLE_PRECOMPILE_HEADERS ON)
else()
  add_test(NAME flags_tsan COMMAND ${CMAKE_COMMAND} -E echo
           "skipped: ThreadSanitizer does not run here, or cannot join another sanitizer")
  set_tests_properties(flags_tsan PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endif()
