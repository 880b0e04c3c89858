#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/json.hpp"
#include "workload/model_keys.hpp"

namespace moebench {

/// The parts of a model's file that describe the language model. An inner section wins.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& path);

  const std::string& file() const { return file_; }
  /// Null if it is not set.
  const Json* value(ModelKey key) const;
  /// As the file has it; empty if it is not set.
  std::string_view spelling(ModelKey key) const;
  /// In lower case; empty if it is not set.
  std::string text(ModelKey key) const;
  /// Nothing unless it is one number in this range, alone or the same for each layer.
  std::optional<std::size_t> number(ModelKey key, std::size_t least, std::size_t most) const;
  /// The same, but a value that cannot be used is an InputError that names `option` as a way out.
  std::optional<std::size_t> count(ModelKey key, std::size_t least, std::size_t most,
                                   std::string_view option) const;
  /// 0 unless it is a usable number.
  std::size_t size_or_zero(ModelKey key) const;

  /// The keys that speak of experts and are not known, with their lines; empty if there are none.
  std::string unknown_keys() const;

 private:
  struct Setting {
    std::string_view spelling;
    const Json* json;
  };

  void read_section(const Json& section, bool is_moe);

  std::string file_;
  JsonDocument document_;
  std::map<ModelKey, Setting> settings_;
  std::vector<Setting> unknown_;
};

}  // namespace moebench
