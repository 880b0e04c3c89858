moebench_layer(transport
  PUBLIC moebench_core moebench_device moebench_kernels_cpu moebench_workload MPI::MPI_CXX
  PRIVATE moebench_kernels_portable)
