moebench_layer(tools/nccl_tests
  PUBLIC moebench_cli moebench_report
  PRIVATE moebench_run_job)
