file(GLOB sources CONFIGURE_DEPENDS *.cpp device/*.cpp floor/*.cpp)
moebench_layer(measure
  SOURCES ${sources}
  PUBLIC moebench_record
  PRIVATE moebench_kernels_cpu Threads::Threads)
