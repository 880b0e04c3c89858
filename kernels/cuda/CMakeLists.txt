# Host code links moebench_kernels_cuda_api, which is the headers alone. An executable adds the
# kernels: those compiled by nvcc here, or the simulated ones.
set(root "${PROJECT_BINARY_DIR}/layers/kernels_cuda")
file(MAKE_DIRECTORY "${root}/kernels")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/kernels/cuda" SYMBOLIC)
add_library(moebench_kernels_cuda_api INTERFACE)
target_include_directories(moebench_kernels_cuda_api INTERFACE "${root}")
target_link_libraries(moebench_kernels_cuda_api INTERFACE moebench_cuda_headers)

add_library(moebench_kernels_cuda STATIC control.cu copies.cu labels.cu moe_combine.cu
            moe_dispatch.cu moe_layout.cu moe_sort.cu patterns.cu reduce.cu rows.cu
            experts.cu flagged_reduce.cu switch_reduce.cu)
target_link_libraries(moebench_kernels_cuda PUBLIC moebench_kernels_cuda_api)
# Only headers that need no library are used from there.
target_include_directories(moebench_kernels_cuda PUBLIC ../../lib/comm/api PRIVATE ../../lib)

# CMake knows this option of nvcc only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
# These replace the host compiler's options, which nvcc would misread.
set(options --expt-relaxed-constexpr -Xptxas=--warn-on-spills -Xptxas=--warn-on-local-memory-usage)
if(MOEBENCH_WERROR)
  list(APPEND options --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
set_target_properties(moebench_kernels_cuda PROPERTIES COMPILE_OPTIONS "${options}"
                      CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_EXTENSIONS OFF)
