moebench_layer(results
  PUBLIC moebench_core moebench_record)
