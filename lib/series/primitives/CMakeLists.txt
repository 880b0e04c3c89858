moebench_layer(series/primitives
  PUBLIC moebench_kernels_series moebench_measure
  PRIVATE moebench_kernels_cpu)
