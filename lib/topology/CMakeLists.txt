moebench_layer(topology
  PUBLIC moebench_text
  PRIVATE PkgConfig::hwloc nlohmann_json::nlohmann_json pugixml::pugixml)
