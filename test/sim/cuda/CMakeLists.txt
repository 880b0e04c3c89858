moebench_layer(sim/cuda
  SOURCES allocations.cpp devices.cpp driver.cpp machine.cpp memory.cpp scheduler.cpp
          multicast.cpp shared_pages.cpp streams.cpp virtual_memory.cpp
  PUBLIC moebench_cuda_headers Threads::Threads)
# The product looks these up by name, so nothing else would bring them into a program.
target_link_options(moebench_sim_cuda INTERFACE LINKER:--undefined=cuMemCreate
                    "LINKER:--export-dynamic-symbol=nvml*,--export-dynamic-symbol=cu[A-Z]*")
