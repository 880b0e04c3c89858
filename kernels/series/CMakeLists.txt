moebench_layer(kernels/series TUNED
  PUBLIC moebench_base
  PRIVATE PkgConfig::highway)
