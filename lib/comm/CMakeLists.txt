# The benchmarks link moebench_comm_api, which is the installed headers alone. A program adds the
# shared library, or its sources, moebench_comm, on simulated GPUs.
add_library(moebench_comm_api INTERFACE)
target_include_directories(moebench_comm_api INTERFACE api)
target_link_libraries(moebench_comm_api INTERFACE MPI::MPI_CXX)

file(GLOB sources CONFIGURE_DEPENDS api/*.cpp mpi/*.cpp shm/*.cpp shm/*/*.cpp)
set(layers moebench_base_mpi moebench_kernels_cpu moebench_kernels_portable PkgConfig::hwloc)
if(MOEBENCH_HAVE_CUDA)
  file(GLOB gpu_sources CONFIGURE_DEPENDS cuda/*.cpp)
  list(FILTER gpu_sources EXCLUDE REGEX "no_cuda")
  list(APPEND layers moebench_base_cuda moebench_kernels_cuda_api Threads::Threads)
else()
  set(gpu_sources cuda/no_cuda.cpp)
endif()
moebench_layer(comm TUNED SOURCES ${sources} ${gpu_sources} PUBLIC ${layers})
if(MOEBENCH_HAVE_NCCL_EP)
  file(GLOB ep_sources CONFIGURE_DEPENDS nccl_ep/*.cpp)
  list(FILTER ep_sources EXCLUDE REGEX "no_nccl_ep")
  target_sources(moebench_comm PRIVATE ${ep_sources})
  target_link_libraries(moebench_comm PRIVATE moebench_nccl_ep_headers)
  target_compile_definitions(moebench_comm PRIVATE "MOEBENCH_NCCL_EP_FILE=\"${NCCL_EP_LIBRARY}\"")
else()
  target_sources(moebench_comm PRIVATE nccl_ep/no_nccl_ep.cpp)
endif()
set_target_properties(moebench_comm PROPERTIES UNITY_BUILD ${MOEBENCH_UNITY}
                      UNITY_BUILD_BATCH_SIZE 12)

add_library(comm SHARED $<TARGET_OBJECTS:moebench_comm>)
add_library(moebench::comm ALIAS comm)
target_link_libraries(comm PUBLIC MPI::MPI_CXX PRIVATE ${layers} ${moebench_gpu_libraries})
target_include_directories(comm INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/api>)
target_compile_features(comm INTERFACE cxx_std_20)
target_link_options(comm PRIVATE LINKER:--build-id LINKER:-Bsymbolic-functions
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(comm PROPERTIES OUTPUT_NAME moebench_comm LINKER_LANGUAGE CXX
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
