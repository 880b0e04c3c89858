moebench_test(measure SOURCES harness_test.cpp host_device_test.cpp
              LIBRARIES moebench_measure moebench_kernels_cpu)
if(MOEBENCH_HAVE_CUDA)
  moebench_test(measure_cuda SOURCES cuda_device_test.cpp
                LIBRARIES moebench_measure_cuda moebench_kernels_cpu moebench_kernels_cuda_sim
                          moebench_sim_cuda)
endif()
