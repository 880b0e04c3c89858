moebench_test(kernels SOURCES arithmetic_test.cpp patterns_test.cpp
              LIBRARIES moebench_kernels_cpu moebench_kernels_portable)
