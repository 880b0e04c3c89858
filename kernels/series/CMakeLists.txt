moebench_layer(kernels/series TUNED
  PUBLIC moebench_base
  PRIVATE PkgConfig::highway)

# Apple's clang 16 and 17 fail on this target (Highway issues 2317 and 2678), and Highway's own
# guard misses some of them. The primitives use no BF16, so plain NEON serves as well.
if(CMAKE_CXX_COMPILER_ID STREQUAL "AppleClang" AND highway_VERSION VERSION_GREATER_EQUAL 1.2)
  target_compile_definitions(moebench_kernels_series PRIVATE HWY_DISABLED_TARGETS=HWY_NEON_BF16)
endif()
