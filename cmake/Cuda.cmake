# Finds CUDA and NCCL, and sets MOEBENCH_HAVE_CUDA if both are there. Then it defines
#   moebench_cuda_headers   their include folders
#   moebench_cuda_runtime   the real libraries, for executables
# With MOEBENCH_KERNELS_ONLY set by the including project, NCCL is not looked for.
set(MOEBENCH_CUDA AUTO CACHE STRING "Build the CUDA back ends: AUTO (where found), ON or OFF")
set_property(CACHE MOEBENCH_CUDA PROPERTY STRINGS AUTO ON OFF)
option(MOEBENCH_ALL_GPUS "Compile for every GPU from Ampere to Blackwell, as a package should" OFF)
set(MOEBENCH_HAVE_CUDA FALSE)
if(NOT MOEBENCH_CUDA)
  return()
endif()

# A macro, so that return() leaves this file.
macro(moebench_without_cuda reason)
  string(TOUPPER "${MOEBENCH_CUDA}" moebench_cuda_choice)
  if(NOT moebench_cuda_choice STREQUAL "AUTO")
    message(FATAL_ERROR "The CUDA back ends were asked for, but ${reason}")
  endif()
  message(STATUS "Building without the CUDA back ends: ${reason}")
  return()
endmacro()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)  # so that the next run looks again
  moebench_without_cuda("no working nvcc was found; put it on PATH or set CMAKE_CUDA_COMPILER")
endif()
if(MOEBENCH_ALL_GPUS OR (NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS}))
  include("${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake")
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE moebench_known)
  string(REGEX MATCHALL "[0-9]+" moebench_known "${moebench_known}")
  if(MOEBENCH_ALL_GPUS)
    moebench_cuda_architectures(CMAKE_CUDA_ARCHITECTURES "${moebench_known}" "89;100;120")
  else()
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE moebench_gpus ERROR_QUIET TIMEOUT 20)
    string(REPLACE "." "" moebench_gpus "${moebench_gpus}")
    string(REGEX MATCHALL "[0-9]+" moebench_gpus "${moebench_gpus}")
    moebench_cuda_architectures(moebench_gpus "${moebench_known}" "${moebench_gpus}")
    set(CMAKE_CUDA_ARCHITECTURES "${moebench_gpus}" CACHE STRING "GPU architectures")
  endif()
endif()
execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE moebench_nvcc_banner)
if(NOT moebench_nvcc_banner MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
  moebench_without_cuda("${CMAKE_CUDA_COMPILER} is not nvcc 12 or later; set CMAKE_CUDA_COMPILER")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

set(moebench_nccl_include "")
set(moebench_nccl_library "")
if(NOT MOEBENCH_KERNELS_ONLY)
  set(moebench_nccl_hints ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{NCCL_HOME} $ENV{NCCL_DIR})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${moebench_nccl_hints} ${CUDAToolkit_INCLUDE_DIRS}
            PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2
               HINTS ${moebench_nccl_hints} ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib lib64)
  if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
    moebench_without_cuda("NCCL was not found; set NCCL_ROOT to its prefix")
  endif()
  set(moebench_nccl_include ${NCCL_INCLUDE_DIR})
  set(moebench_nccl_library ${NCCL_LIBRARY})
endif()

add_library(moebench_cuda_headers INTERFACE)
target_include_directories(moebench_cuda_headers SYSTEM
                           INTERFACE ${moebench_nccl_include} ${CUDAToolkit_INCLUDE_DIRS})

# Both libraries open the driver only when first called, so a program starts without one.
add_library(moebench_cuda_runtime INTERFACE)
target_link_libraries(moebench_cuda_runtime
                      INTERFACE moebench_cuda_headers ${moebench_nccl_library} CUDA::cudart_static)
# Otherwise CMake would add the real runtime to the simulated programs too.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(MOEBENCH_HAVE_CUDA TRUE)
