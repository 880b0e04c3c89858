moebench_layer(kernels/cpu
  PUBLIC moebench_core moebench_workload
  PRIVATE PkgConfig::highway)
