moebench_layer(device
  PUBLIC moebench_core moebench_workload
  PRIVATE moebench_kernels_cpu Threads::Threads)
