moebench_layer(sim/cuda
  SOURCES allocations.cpp devices.cpp driver.cpp machine.cpp memory.cpp scheduler.cpp
          multicast.cpp shared_pages.cpp streams.cpp virtual_memory.cpp
  PUBLIC moebench_cuda_headers Threads::Threads)
# The product looks these up by name, so nothing else would bring them into a program.
target_link_options(moebench_sim_cuda INTERFACE LINKER:--undefined=cuMemCreate
                    "LINKER:--export-dynamic-symbol=nvml*,--export-dynamic-symbol=cu[A-Z]*")
if(TARGET CUDA::cublas)
  target_sources(moebench_sim_cuda PRIVATE cublas.cpp)
  set_source_files_properties(cublas.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(moebench_sim_cuda PRIVATE moebench_base)
  target_link_options(moebench_sim_cuda INTERFACE LINKER:--undefined=cublasGemmEx
                      "LINKER:--export-dynamic-symbol=cublas*")
endif()
