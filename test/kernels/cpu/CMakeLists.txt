moebench_test(kernels SOURCES arithmetic_test.cpp patterns_test.cpp
              LIBRARIES moebench_kernels_cpu moebench_kernels_portable)

# For analysis/tests/test_block_formats.py.
add_executable(block_reference block_reference.cpp)
target_include_directories(block_reference PRIVATE ../.. ../../../lib/comm/api)
target_compile_options(block_reference PRIVATE -O0)
