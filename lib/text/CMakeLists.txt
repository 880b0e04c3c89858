moebench_layer(text PUBLIC moebench_base nlohmann_json::nlohmann_json PRIVATE PkgConfig::icu)
