moebench_test(transport SOURCES collective_test.cpp moe_test.cpp reference.cpp RANKS 1 2 3 4 7
              LIBRARIES moebench_transport)
# The references do real work, on up to 8 ranks that share the cores.
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
moebench_test(flags SOURCES flags_test.cpp reference.cpp LIBRARIES moebench_transport)

add_test(NAME transport.stress.np8 COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 8
         $<TARGET_FILE:transport_test> --gtest_filter=*Stress*)
set_tests_properties(transport.stress.np8 PROPERTIES TIMEOUT 600 PROCESSORS 8
                     ENVIRONMENT "${moebench_mpi_environment}")

# The flag protocol again, with ThreadSanitizer compiled into everything that touches shared memory.
include(CheckCXXSourceRuns)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_runs("int main() {}" MOEBENCH_TSAN_RUNS)
if(MOEBENCH_TSAN_RUNS AND NOT MOEBENCH_SANITIZE)
  set(lib "${PROJECT_SOURCE_DIR}/lib/transport")
  set(cpu "${PROJECT_SOURCE_DIR}/kernels/cpu")
  moebench_test(flags_tsan LIBRARIES moebench_transport PkgConfig::highway SOURCES flags_test.cpp
                reference.cpp ${lib}/mailboxes.cpp ${lib}/node_collectives.cpp ${cpu}/copy.cpp ${cpu}/reduce.cpp)
  target_compile_options(flags_tsan_test PRIVATE -O1 -g1 -fsanitize=thread -Wno-tsan -DHWY_COMPILE_ONLY_SCALAR)
  target_link_options(flags_tsan_test PRIVATE -fsanitize=thread)
  set_target_properties(flags_tsan_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF DISABLE_PRECOMPILE_HEADERS ON)
else()
  add_test(NAME flags_tsan COMMAND ${CMAKE_COMMAND} -E echo
           "skipped: ThreadSanitizer does not run here, or cannot join another sanitizer")
  set_tests_properties(flags_tsan PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endif()
