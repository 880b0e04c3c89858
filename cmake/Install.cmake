# moebench_install(<program>)
#
# Installs a program with the man page and the bash completion that it prints.
function(moebench_install program)
  add_dependencies(programs ${program})
  install(TARGETS ${program})
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    message(STATUS "${program} cannot run here, so it gets no man page and no completion")
    return()
  endif()
  set(manual "${PROJECT_BINARY_DIR}/share/${program}.1")
  set(completion "${PROJECT_BINARY_DIR}/share/${program}.bash")
  # As a child of cmake it is never a launcher's task itself, even in a build inside a job step.
  set(run ${CMAKE_COMMAND} -E env ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>)
  add_custom_command(OUTPUT "${manual}" "${completion}" DEPENDS ${program} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory "${PROJECT_BINARY_DIR}/share"
                     COMMAND ${run} --manual > "${manual}"
                     COMMAND ${run} --completion > "${completion}")
  add_custom_target(${program}_manual DEPENDS "${manual}" "${completion}")
  add_dependencies(programs ${program}_manual)
  install(FILES "${manual}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
  install(FILES "${completion}" RENAME ${program}
          DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
endfunction()

# All that gets installed, and no tests.
add_custom_target(programs ALL)
set(moebench_programs "")
foreach(program moebench moebench-metal)
  if(TARGET ${program})
    moebench_install(${program})
    list(APPEND moebench_programs ${program})
  endif()
endforeach()

install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(MOEBENCH_MPI)
  include(cmake/Package.cmake)
  include(cmake/NcclTestsLinks.cmake)
  install(DIRECTORY jobscripts DESTINATION "${CMAKE_INSTALL_DATADIR}/moebench"
          USE_SOURCE_PERMISSIONS FILES_MATCHING PATTERN "*.sbatch" PATTERN "slurm_*.sh"
          PATTERN "node_check.sh")
endif()

set(CPACK_GENERATOR TGZ)
find_program(MOEBENCH_SHLIBDEPS dpkg-shlibdeps)
if(MOEBENCH_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "moebench" CACHE STRING "The maintainer that packages name")
set(CPACK_PACKAGE_FILE_NAME
    "moebench-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_DESCRIPTION
    "Measures how fast a cluster moves data, checks every result, and names the
rank, node or link that holds it back.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_SOURCE_DIR}/cmake/DebianDepends.cmake")
if(MOEBENCH_MPI)
  set(CPACK_MOEBENCH_LAUNCHER "${MPIEXEC_EXECUTABLE}")
endif()
if(MOEBENCH_HAVE_CUDA)
  set(CPACK_MOEBENCH_NCCL "${NCCL_LIBRARY}")
endif()
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_IGNORE_FILES "/[.]git(/|$)" "^${PROJECT_SOURCE_DIR}/(build[^/]*|run|moebench-[^/]*)/")
include(CPack)
