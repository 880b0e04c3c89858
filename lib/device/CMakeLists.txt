moebench_layer(device
  PUBLIC moebench_text moebench_workload
  PRIVATE moebench_kernels_cpu Threads::Threads)
