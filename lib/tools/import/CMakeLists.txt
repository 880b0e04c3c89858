file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
moebench_layer(tools/import SOURCES ${sources}
  PUBLIC moebench_text moebench_record PRIVATE moebench_topology)
