moebench_layer(series/metal
  SOURCES merge.cpp plan.cpp self_test.cpp shaders.cpp startup.cpp
  PUBLIC moebench_base moebench_record moebench_kernels_metal moebench_kernels_series)

# Each program links a find_device() directly: this one, or the tests' simulator.
if(APPLE)
  add_library(moebench_metal_device OBJECT apple_device.mm)
  # CMake hands a .mm file to the C++ compiler, so there is no second language to set up.
  target_compile_options(moebench_metal_device PRIVATE -fobjc-arc)
  # Without CoreGraphics, Metal may give a command-line program no device.
  foreach(framework Metal Foundation IOKit CoreGraphics)
    target_link_libraries(moebench_metal_device PUBLIC "-framework ${framework}")
  endforeach()
else()
  add_library(moebench_metal_device OBJECT no_metal.cpp)
endif()
target_link_libraries(moebench_metal_device PUBLIC moebench_series_metal)
