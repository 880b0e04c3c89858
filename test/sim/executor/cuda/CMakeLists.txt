# What it takes to compile a .cu file of kernels/cuda as C++ for the executor.
add_library(moebench_cuda_dialect INTERFACE)
# This folder comes first, so that its platform.cuh is the one found.
target_include_directories(moebench_cuda_dialect INTERFACE
                           "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/lib"
                           "${PROJECT_SOURCE_DIR}/lib/comm/api")
target_link_libraries(moebench_cuda_dialect INTERFACE
                      moebench_kernels_cuda_api moebench_sim_executor moebench_sim_cuda)
# A GPU faults on a misaligned access, and so does this.
target_compile_options(moebench_cuda_dialect INTERFACE
                       -O1 -fno-strict-aliasing -Wno-unknown-pragmas -fsanitize=alignment)
if(NOT MOEBENCH_SANITIZE)
  target_compile_options(moebench_cuda_dialect INTERFACE -fsanitize-undefined-trap-on-error)
endif()

# A wrapper makes each file C++ to any compiler and CMake version.
get_target_property(sources moebench_kernels_cuda SOURCES)
add_library(moebench_kernels_cuda_sim STATIC)
foreach(source IN LISTS sources)
  file(CONFIGURE OUTPUT ${source}.cpp CONTENT "#include \"kernels/cuda/${source}\"\n")
  target_sources(moebench_kernels_cuda_sim PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${source}.cpp")
endforeach()
target_link_libraries(moebench_kernels_cuda_sim PRIVATE moebench_cuda_dialect
                      PUBLIC moebench_kernels_cuda_api)
set_target_properties(moebench_kernels_cuda_sim PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
