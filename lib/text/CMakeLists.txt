moebench_layer(text PUBLIC moebench_base PRIVATE nlohmann_json::nlohmann_json)
