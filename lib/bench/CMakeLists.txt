file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
moebench_layer(bench
  SOURCES ${sources}
  PUBLIC moebench_run_launch moebench_measure moebench_comm_api moebench_workload
  PRIVATE moebench_diagnose)
