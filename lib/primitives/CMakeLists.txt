moebench_layer(primitives
  PUBLIC moebench_kernels_series moebench_measure
  PRIVATE moebench_kernels_cpu)
set_source_files_properties(node.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOEBENCH_VERSION=\"${PROJECT_VERSION}\";MOEBENCH_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
