moebench_layer(report
  PUBLIC moebench_text moebench_record moebench_diagnose)
