moebench_test(primitives
  SOURCES eval_test.cpp fleet_test.cpp kernels_test.cpp program_test.cpp trial_test.cpp
  LIBRARIES moebench_tools_ab moebench_kernels_cpu moebench_series_primitives moebench_report
  LAUNCHES)
moebench_test_file(primitives MOEBENCH_METAL_PROGRAM moebench-metal)
target_compile_definitions(primitives_test PRIVATE MOEBENCH_HAS_MPI=$<BOOL:${MOEBENCH_MPI}>
                           MOEBENCH_PARALLEL_HDF5=$<BOOL:${MOEBENCH_PARALLEL_HDF5}>)
