foreach(way prefix archive deb)
  add_test(NAME install.${way}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh" ${way} "${CMAKE_COMMAND}"
                   "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}" ${moebench_programs})
  # Each writes its manifest into the build folder.
  set_tests_properties(install.${way} PROPERTIES RESOURCE_LOCK install SKIP_RETURN_CODE 77
                       TIMEOUT 600 ENVIRONMENT "${moebench_mpi_environment}")
endforeach()

add_test(NAME gpu_defaults
         COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${PROJECT_SOURCE_DIR}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/gpu_defaults_test.cmake")

find_package(Python3 3.8 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  foreach(name spack_recipe dependencies)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs Python 3.8")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
  endforeach()
  return()
endif()
# The recipe is configured against what this build found, as Spack would against its own packages.
set(found "--cmake=${CMAKE_COMMAND}" "--built=${PROJECT_BINARY_DIR}")
if(MOEBENCH_MPI)
  list(APPEND found "--mpicxx=${MPI_CXX_COMPILER}")
endif()
if(MOEBENCH_HAVE_ONEDNN)
  list(APPEND found --onednn=yes)
endif()
if(MOEBENCH_HAVE_CUDA)
  list(APPEND found "--nvcc=${CMAKE_CUDA_COMPILER}" "--nccl=${NCCL_INCLUDE_DIR}/..")
endif()
string(REPLACE ";" ":" prefixes "${CMAKE_PREFIX_PATH};${Kokkos_DIR};${HDF5_ROOT};$ENV{CMAKE_PREFIX_PATH}")
add_test(NAME spack_recipe
         COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/recipe_test.py" ${found})
set(configuring spack_recipe)
if(MOEBENCH_MPI)
  add_test(NAME dependencies
           COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/dependencies_test.py"
                   "--cmake=${CMAKE_COMMAND}" "--mpicxx=${MPI_CXX_COMPILER}"
                   "--hdf5-includes=${HDF5_INCLUDE_DIRS}" "--kokkos=${Kokkos_DIR}")
  list(APPEND configuring dependencies)
endif()
set_tests_properties(${configuring} PROPERTIES TIMEOUT 600 ENVIRONMENT
  "${moebench_mpi_environment};CMAKE_PREFIX_PATH=${prefixes};CXX=${CMAKE_CXX_COMPILER}")

# The example is a project of its own. This gives it a command line here, for clang-tidy.
if(MOEBENCH_MPI)
  add_library(example_for_lint OBJECT EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/apps/examples/moe_layer.cpp")
  target_link_libraries(example_for_lint PRIVATE moebench_comm)
endif()
