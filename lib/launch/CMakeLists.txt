moebench_layer(launch
  PUBLIC moebench_record moebench_topology moebench_transport)
set_source_files_properties(environment.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOEBENCH_VERSION=\"${PROJECT_VERSION}\";MOEBENCH_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
