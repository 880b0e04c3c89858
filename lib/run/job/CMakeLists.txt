moebench_layer(run/job
  PUBLIC moebench_bench moebench_cli moebench_report moebench_run_watchdog
  PRIVATE moebench_tools_ab moebench_kernels_cpu moebench_run_gpus)
