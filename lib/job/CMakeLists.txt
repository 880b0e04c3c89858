moebench_layer(job
  PUBLIC moebench_bench moebench_cli moebench_report
  PRIVATE moebench_ab moebench_gpu moebench_watchdog)
