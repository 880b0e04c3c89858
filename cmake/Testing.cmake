find_package(GTest REQUIRED)

# Lets Open MPI 4 and 5 run as root and with more ranks than cores; other MPIs ignore these.
set(moebench_test_environment
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_odls_base_sigkill_timeout=0)
# MPI libraries keep memory until exit, so leaks are looked for only where no MPI runs.
set(moebench_mpi_environment ${moebench_test_environment} ASAN_OPTIONS=detect_leaks=0)

moebench_precompile(moebench_test_headers ${moebench_common_headers} <gmock/gmock.h>)
target_link_libraries(moebench_test_headers PRIVATE fmt::fmt GTest::gmock)
target_compile_options(moebench_test_headers PRIVATE -O0)

# What clang-tidy needs besides the sources.
add_custom_target(lint_inputs)
add_dependencies(lint_inputs moebench_headers moebench_test_headers)
if(MOEBENCH_METAL)
  add_dependencies(lint_inputs moebench_kernels_metal)
endif()

# The file readers and the library, which CI also runs under the sanitizers.
set(moebench_sanitized_tests text workload topology record import fuzz comm comm_internals flags)
add_custom_target(sanitized_tests)

# Optimising assertions doubles the build time and speeds nothing up.
function(moebench_test_code target)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} REUSE_FROM moebench_test_headers)
  target_link_libraries(${target} PUBLIC fmt::fmt GTest::gmock)
endfunction()

# A library for LD_PRELOAD, which plants a fault in MPI's or the system's calls.
function(moebench_preload name source)
  add_library(${name} SHARED ${source})
  target_link_libraries(${name} PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -fvisibility=default)
endfunction()

# moebench_test(<name> SOURCES ... LIBRARIES ... [RANKS n ...] [LAUNCHES])
#
# One GoogleTest program. With RANKS it runs under the MPI launcher at each count. LAUNCHES says
# that it starts the moebench program.
function(moebench_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LAUNCHES" "" "SOURCES;LIBRARIES;RANKS")
  set(target ${name}_test)
  add_executable(${target} ${arg_SOURCES})
  moebench_test_code(${target})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} moebench_support)
  set(labels "")
  if(name IN_LIST moebench_sanitized_tests)
    add_dependencies(sanitized_tests ${target})
    set(labels sanitized)
  endif()
  if(arg_RANKS)
    target_link_libraries(${target} PRIVATE moebench_mpi_main)
    foreach(ranks IN LISTS arg_RANKS)
      add_test(NAME ${name}.np${ranks}
               COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:${target}>)
      set_tests_properties(${name}.np${ranks} PROPERTIES TIMEOUT 600 PROCESSORS ${ranks}
                           LABELS "${labels}" ENVIRONMENT "${moebench_mpi_environment}")
    endforeach()
    return()
  endif()
  target_link_libraries(${target} PRIVATE GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${target})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS "${labels}")
  if(arg_LAUNCHES AND MOEBENCH_MPI)
    add_dependencies(${target} moebench)
    # Ranks spin, so two jobs on the same cores slow each other many times over.
    set_tests_properties(${name} PROPERTIES PROCESSORS 2 ENVIRONMENT "${moebench_mpi_environment}")
  endif()
endfunction()

# moebench_test_file(<test> <macro> <target>)
#
# Builds the program or library before the test, and gives the test its path as that macro.
function(moebench_test_file name macro target)
  add_dependencies(${name}_test ${target})
  target_compile_definitions(${name}_test PRIVATE ${macro}="$<TARGET_FILE:${target}>")
endfunction()
