moebench_layer(topology PUBLIC moebench_text PRIVATE PkgConfig::hwloc pugixml::pugixml)
