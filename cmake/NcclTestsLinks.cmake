# Under these names moebench takes nccl-tests' flags and prints its layout. The links lie apart from
# bin/ so that they never hide the real programs, and are relative so that an install can be moved.
set(built_links "${PROJECT_BINARY_DIR}/libexec/moebench")
set(installed_links "${PROJECT_BINARY_DIR}/installed-links")
file(RELATIVE_PATH installed_program "${CMAKE_INSTALL_FULL_LIBEXECDIR}/moebench"
     "${CMAKE_INSTALL_FULL_BINDIR}/moebench")
file(MAKE_DIRECTORY "${built_links}" "${installed_links}")
foreach(op all_gather all_reduce alltoall alltoallv broadcast gather reduce reduce_scatter scatter
           sendrecv)
  # NVIDIA's containers give the programs built with MPI the second name.
  foreach(name ${op}_perf ${op}_perf_mpi)
    file(CREATE_LINK ../../bin/moebench "${built_links}/${name}" SYMBOLIC)
    file(CREATE_LINK "${installed_program}" "${installed_links}/${name}" SYMBOLIC)
  endforeach()
endforeach()
install(DIRECTORY "${installed_links}/" DESTINATION "${CMAKE_INSTALL_LIBEXECDIR}/moebench")
