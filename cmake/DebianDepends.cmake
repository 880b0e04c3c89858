# Read by cpack. Adds to a .deb what dpkg-shlibdeps cannot know.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

# Sets `result` to the Debian package that a file came from, or to nothing.
function(owner_of file result)
  file(REAL_PATH "${file}" file)
  execute_process(COMMAND dpkg-query --search "${file}" OUTPUT_VARIABLE found ERROR_QUIET)
  string(REGEX MATCH "^[a-z0-9+.-]+" found "${found}")
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# MPI's library is not enough: without the launcher's programs not even one rank starts.
if(CPACK_MOEBENCH_LAUNCHER)
  owner_of("${CPACK_MOEBENCH_LAUNCHER}" CPACK_DEBIAN_PACKAGE_DEPENDS)
endif()

if(CPACK_MOEBENCH_NCCL)
  owner_of("${CPACK_MOEBENCH_NCCL}" nccl_package)
  if(NOT nccl_package)
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libnccl2)
    message(STATUS "No package owns ${CPACK_MOEBENCH_NCCL}, so the .deb only recommends libnccl2. "
                   "For nodes without NCCL, build with -DMOEBENCH_CUDA=OFF.")
  endif()
endif()
