moebench_layer(run/job
  PUBLIC moebench_bench moebench_cli moebench_report
  PRIVATE moebench_tools_ab moebench_gpu moebench_run_watchdog)
