moebench_layer(sim/cuda
  SOURCES allocations.cpp devices.cpp driver.cpp machine.cpp memory.cpp scheduler.cpp
          shared_pages.cpp streams.cpp
  PUBLIC moebench_cuda_headers Threads::Threads)
target_link_options(moebench_sim_cuda INTERFACE "LINKER:--export-dynamic-symbol=nvml*")
