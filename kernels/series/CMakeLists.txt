moebench_layer(kernels/series
  PUBLIC moebench_core
  PRIVATE PkgConfig::highway Threads::Threads)
