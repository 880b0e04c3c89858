moebench_layer(tools/nccl_tests
  PUBLIC moebench_cli moebench_report
  PRIVATE moebench_run_job)
target_compile_definitions(moebench_tools_nccl_tests PRIVATE MOEBENCH_MPIEXEC="${MPIEXEC_EXECUTABLE}")
