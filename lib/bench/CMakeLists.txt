moebench_layer(bench
  PUBLIC moebench_launch moebench_measure moebench_transport moebench_workload
  PRIVATE moebench_results)
