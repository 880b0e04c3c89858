moebench_layer(core
  PUBLIC fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "MOEBENCH_VERSION=\"${PROJECT_VERSION}\";MOEBENCH_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
