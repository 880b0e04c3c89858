# Installs the library as the CMake package moebench, with the target moebench::comm.
include(CMakePackageConfigHelpers)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/moebench")
install(TARGETS comm EXPORT moebench)
install(DIRECTORY lib/comm/api/moebench TYPE INCLUDE)
install(EXPORT moebench NAMESPACE moebench:: FILE moebench-targets.cmake DESTINATION "${package}")
write_basic_package_version_file(moebench-config-version.cmake COMPATIBILITY AnyNewerVersion)
# A program must use the MPI that the library was built with.
file(CONFIGURE OUTPUT moebench-config.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
if(NOT MPI_CXX_COMPILER AND EXISTS "@MPI_CXX_COMPILER@")
  set(MPI_CXX_COMPILER "@MPI_CXX_COMPILER@")
endif()
find_dependency(MPI 3 COMPONENTS CXX)
include("${CMAKE_CURRENT_LIST_DIR}/moebench-targets.cmake")
]])
install(FILES "${PROJECT_BINARY_DIR}/moebench-config.cmake"
              "${PROJECT_BINARY_DIR}/moebench-config-version.cmake" DESTINATION "${package}")
install(DIRECTORY apps/examples DESTINATION "${CMAKE_INSTALL_DATADIR}/moebench")

# Relative, so that an install can be moved.
file(RELATIVE_PATH library_folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_property(TARGET moebench APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${library_folder}")
