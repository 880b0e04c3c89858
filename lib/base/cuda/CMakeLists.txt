# Only headers are linked here: each program chooses its runtime.
moebench_layer(base/cuda PUBLIC moebench_base_mpi moebench_cuda_headers ${CMAKE_DL_LIBS})
