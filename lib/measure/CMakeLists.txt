moebench_layer(measure
  PUBLIC moebench_text moebench_device moebench_record
  PRIVATE moebench_kernels_cpu)
