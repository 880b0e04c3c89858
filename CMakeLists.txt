cmake_minimum_required(VERSION 3.22)
# C is enabled because FindHDF5 needs it.
project(moebench VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Checked MoE, collective and peer-to-peer cluster benchmarks")

option(MOEBENCH_MPI "Build moebench, which needs MPI, Kokkos, hwloc and pugixml" ON)
option(MOEBENCH_METAL "Build moebench-metal; without Apple's Metal it has its CPU back ends" ON)
option(MOEBENCH_PYTHON "Build the Python module, which needs nanobind" OFF)
option(MOEBENCH_TESTS "Build the tests" ON)
option(MOEBENCH_WERROR "Treat compiler warnings as errors" OFF)
option(MOEBENCH_UNITY "Compile several files at a time, which halves a full build" ON)
set(MOEBENCH_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize=")
if(NOT MOEBENCH_MPI AND NOT MOEBENCH_METAL)
  message(FATAL_ERROR "That leaves no program to build; turn MOEBENCH_MPI or MOEBENCH_METAL on.")
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(MOEBENCH_CCACHE ccache)
if(MOEBENCH_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these, ccache passes over precompiled headers, or spends a second a file on them.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1
      CCACHE_INODECACHE=1 ${MOEBENCH_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${MOEBENCH_CCACHE})
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
if(MOEBENCH_MPI)
  include(cmake/Cuda.cmake)
  include(cmake/Onednn.cmake)
endif()
include(cmake/Layers.cmake)

foreach(folder lib/base lib/text lib/cli lib/workload kernels/cpu lib/record lib/measure
               lib/diagnose lib/report lib/tools/ab apps/common)
  add_subdirectory(${folder})
endforeach()
if(MOEBENCH_METAL)
  foreach(folder kernels/series kernels/metal lib/series/metal lib/series/primitives
                 apps/moebench-metal)
    add_subdirectory(${folder})
  endforeach()
endif()
if(MOEBENCH_HAVE_CUDA)
  foreach(folder kernels/cuda lib/base/cuda lib/measure/cuda)
    add_subdirectory(${folder})
  endforeach()
  set(moebench_gpu_libraries moebench_kernels_cuda moebench_cuda_runtime)
endif()
if(MOEBENCH_MPI)
  foreach(folder lib/base/mpi lib/topology lib/predict kernels/portable lib/comm
                 lib/run/watchdog lib/run/launch lib/bench lib/run/gpus lib/run/job lib/tools/compare
                 lib/tools/import lib/tools/nccl_tests apps/moebench)
    add_subdirectory(${folder})
  endforeach()
endif()
if(MOEBENCH_PYTHON)
  add_subdirectory(lib/python)
endif()
include(cmake/Install.cmake)

if(MOEBENCH_TESTS)
  enable_testing()
  include(cmake/Testing.cmake)
  add_subdirectory(test)
endif()
