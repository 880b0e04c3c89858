moebench_layer(kernels/portable TUNED
  SOURCES host.cpp
  PUBLIC moebench_base
  PRIVATE moebench_kokkos)
# Without this, GCC will not vectorise a loop that chooses between floating-point results.
target_compile_options(moebench_kernels_portable PRIVATE -fno-trapping-math)
