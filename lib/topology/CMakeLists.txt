moebench_layer(topology
  PUBLIC moebench_core
  PRIVATE PkgConfig::hwloc nlohmann_json::nlohmann_json pugixml::pugixml)
# It runs once, and optimising the JSON library only slows the build.
set_source_files_properties(survey_json.cpp PROPERTIES COMPILE_OPTIONS -O0)
