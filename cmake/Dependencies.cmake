# Everything comes from the system; the build downloads nothing.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(needed fmt nlohmann_json CLI11 HDF5 highway icu)
find_package(fmt QUIET)
find_package(nlohmann_json 3.9 QUIET)
find_package(CLI11 2 QUIET)
find_package(HDF5 1.10 COMPONENTS C)
# A parallel HDF5's headers include mpi.h, even for the programs that never call MPI.
if(HDF5_IS_PARALLEL OR HDF5_PROVIDES_PARALLEL)
  set(MOEBENCH_PARALLEL_HDF5 TRUE)
endif()
if(MOEBENCH_MPI OR MOEBENCH_PARALLEL_HDF5)
  list(APPEND needed MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 COMPONENTS CXX)
endif()
pkg_check_modules(highway IMPORTED_TARGET libhwy>=1)
if(APPLE)
  # Homebrew keeps ICU out of its common prefix.
  list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/icu4c /usr/local/opt/icu4c)
endif()
pkg_check_modules(icu IMPORTED_TARGET icu-uc icu-i18n)
if(MOEBENCH_MPI)
  list(APPEND needed pugixml hwloc Kokkos)
  find_package(pugixml QUIET)
  pkg_check_modules(hwloc IMPORTED_TARGET hwloc>=2.1)
  find_package(Kokkos QUIET HINTS "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/Kokkos")
endif()

# All that is missing is named at once.
set(missing "")
foreach(name IN LISTS needed)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${name})
  endif()
endforeach()
if(missing)
  if(MOEBENCH_PARALLEL_HDF5)
    list(TRANSFORM missing REPLACE "^MPI$" "MPI (which this parallel HDF5 needs)")
  endif()
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Missing or too old: ${missing}. Install them, or add their prefixes to "
                      "CMAKE_PREFIX_PATH. docs/install.md lists the versions.")
endif()
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # keeps fmt::format in <fmt/core.h>
endif()
add_library(moebench_hdf5 INTERFACE)
target_link_libraries(moebench_hdf5
                      INTERFACE HDF5::HDF5 $<$<BOOL:${MOEBENCH_PARALLEL_HDF5}>:MPI::MPI_CXX>)
if(NOT MOEBENCH_MPI)
  return()
endif()

# Kokkos runs only the host's kernels. One built for a GPU would have them compiled by the GPU's
# compiler, without their vector clones, and would claim a GPU in every run.
if(Kokkos_DEVICES MATCHES "CUDA|HIP|SYCL|OPENMPTARGET|OPENACC")
  set(refused "${Kokkos_DIR}")
  unset(Kokkos_DIR CACHE)  # so that the next run looks again
  message(FATAL_ERROR
    "The Kokkos in ${refused} was built for ${CMAKE_MATCH_0}, but moebench needs one for the host "
    "alone; its GPU code does not use Kokkos. Load such a module, or build one from Kokkos' source:\n"
    "  cmake -S KOKKOS_SOURCE -B kokkos-build -DCMAKE_POSITION_INDEPENDENT_CODE=ON\n"
    "  cmake --build kokkos-build && cmake --install kokkos-build --prefix ~/kokkos-host\n"
    "Then configure moebench again with -DKokkos_ROOT=$HOME/kokkos-host.")
endif()

# Debian keeps Kokkos 3 inside Trilinos, and its Kokkos::kokkos names a folder that is not there.
add_library(moebench_kokkos INTERFACE)
if(Kokkos_INCLUDE_DIRS AND Kokkos_LIBRARIES AND NOT Kokkos_VERSION VERSION_GREATER_EQUAL 4)
  target_include_directories(moebench_kokkos SYSTEM INTERFACE ${Kokkos_INCLUDE_DIRS})
  target_link_libraries(moebench_kokkos INTERFACE ${Kokkos_LIBRARIES})
else()
  target_link_libraries(moebench_kokkos INTERFACE Kokkos::kokkos)
endif()
