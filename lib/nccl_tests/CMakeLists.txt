moebench_layer(nccl_tests
  PUBLIC moebench_cli moebench_report
  PRIVATE moebench_job)
