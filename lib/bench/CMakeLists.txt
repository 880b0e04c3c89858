add_subdirectory(layer/products)
file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
moebench_layer(bench
  SOURCES ${sources}
  PUBLIC moebench_run_launch moebench_measure moebench_comm_api moebench_workload
         moebench_bench_layer_products
  PRIVATE moebench_predict moebench_kernels_cpu moebench_diagnose)
