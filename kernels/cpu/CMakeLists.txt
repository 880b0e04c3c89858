moebench_layer(kernels/cpu TUNED PUBLIC moebench_base PRIVATE PkgConfig::highway)
