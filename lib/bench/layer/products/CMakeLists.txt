# The module lies in the same place beside the program in the build and where it is installed.
set(module_folder "${CMAKE_INSTALL_LIBDIR}/moebench")
file(RELATIVE_PATH from_program "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/moebench")

moebench_layer(bench/layer/products TUNED SOURCES host_kernels.cpp
               PUBLIC moebench_base PRIVATE moebench_kernels_cpu ${CMAKE_DL_LIBS})
target_compile_definitions(moebench_bench_layer_products
                           PRIVATE "MOEBENCH_ONEDNN_MODULE=\"${from_program}/onednn.so\"")
set(headers $<TARGET_PROPERTY:moebench_bench_layer_products,INTERFACE_INCLUDE_DIRECTORIES>)

if(MOEBENCH_HAVE_ONEDNN)
  add_library(moebench_onednn MODULE onednn.cpp)
  target_include_directories(moebench_onednn PRIVATE ${headers})
  target_include_directories(moebench_onednn SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(moebench_onednn PRIVATE ${ONEDNN_LIBRARY} OpenMP::OpenMP_CXX)
  set_target_properties(moebench_onednn PROPERTIES PREFIX "" OUTPUT_NAME onednn
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin/${from_program}")
  install(TARGETS moebench_onednn DESTINATION "${module_folder}")
endif()

if(MOEBENCH_HAVE_CUDA)
  if(TARGET CUDA::cublas)
    add_library(moebench_layer_cuda STATIC cuda_kernels.cpp)
    target_compile_definitions(moebench_layer_cuda PRIVATE
      "MOEBENCH_CUBLAS_FILE=\"libcublas.so.${CUDAToolkit_VERSION_MAJOR}\""
      "MOEBENCH_CUDA_LIBRARIES=\"${CUDAToolkit_LIBRARY_DIR}\"")
  else()
    add_library(moebench_layer_cuda STATIC no_cublas.cpp)
  endif()
  moebench_build_quickly(moebench_layer_cuda)
  target_link_libraries(moebench_layer_cuda PUBLIC moebench_bench_layer_products moebench_measure_cuda)
endif()
