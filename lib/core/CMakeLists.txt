moebench_layer(core
  PUBLIC fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
