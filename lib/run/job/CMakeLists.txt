moebench_layer(run/job
  PUBLIC moebench_bench moebench_cli moebench_report
  PRIVATE moebench_tools_ab moebench_kernels_cpu moebench_run_gpus moebench_run_watchdog)
