moebench_layer(report
  PUBLIC moebench_core moebench_record moebench_results)
