#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "text/json.hpp"

namespace moebench {

using KeyNames = std::initializer_list<std::string_view>;

/// What a user can do about a model's file that cannot be read.
inline constexpr std::string_view model_by_hand =
    "give --hidden, --experts and --topk in place of --model";

/// The parts of a config.json that describe the language model, the most specific first. Each
/// reader takes the first of `keys` that is set.
class ModelConfig {
 public:
  explicit ModelConfig(const std::filesystem::path& path);

  /// Null if none is set.
  const Json* value(KeyNames keys) const { return find(keys).second; }
  std::optional<std::size_t> count(KeyNames keys, std::size_t least, std::size_t most) const;
  std::size_t required(KeyNames keys, std::size_t most, std::string_view meaning) const;
  /// 0 unless it is one usable number, alone or repeated for each layer.
  std::size_t size_or_zero(KeyNames keys) const;
  /// In lower case.
  std::string text(KeyNames keys, std::string_view fallback) const;

  bool mentions_experts() const;

 private:
  void add_scopes(const Json& scope);
  std::pair<std::string_view, const Json*> find(KeyNames keys) const;

  std::string file_;
  JsonDocument document_;
  std::vector<const Json*> scopes_;
};

}  // namespace moebench
