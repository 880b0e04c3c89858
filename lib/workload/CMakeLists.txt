moebench_layer(workload
  PUBLIC moebench_text)
