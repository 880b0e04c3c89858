#include "workload/model_config.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/text_file.hpp"
#include "workload/model.hpp"

namespace moebench {

ModelConfig::ModelConfig(const std::filesystem::path& path)
    : file_(path), document_(read_text(path, 16 * mib), file_) {
  add_scopes(document_.root());
}

std::optional<std::size_t> ModelConfig::count(KeyNames keys, std::size_t least,
                                              std::size_t most) const {
  const auto [key, json] = find(keys);
  if (json == nullptr) return std::nullopt;
  const std::int64_t number = json_integer(*json).value_or(-1);
  if (std::cmp_less(number, least) || std::cmp_greater(number, most)) {
    throw InputError("{}, line {}: {} is {}, not a whole number from {} to {}; correct it, or {}",
                     file_, document_.line_of(*json), key, excerpt(json_text(*json)), least, most,
                     model_by_hand);
  }
  return static_cast<std::size_t>(number);
}

std::size_t ModelConfig::required(KeyNames keys, std::size_t most, std::string_view meaning) const {
  if (const auto number = count(keys, 1, most)) return *number;
  throw InputError("{} does not give {} ({}); use a model's config.json, or {}", file_, meaning,
                   join(std::vector<std::string>(keys.begin(), keys.end()), ", "), model_by_hand);
}

std::size_t ModelConfig::size_or_zero(KeyNames keys) const {
  const Json* json = value(keys);
  if (json == nullptr) return 0;
  if (json->is_array() && !json->empty() &&
      std::count(json->begin(), json->end(), json->front()) == std::ssize(*json)) {
    json = &json->front();
  }
  const std::int64_t number = json_integer(*json).value_or(0);
  return number > 0 && std::cmp_less_equal(number, most_hidden) ? number : 0;
}

std::string ModelConfig::text(KeyNames keys, std::string_view fallback) const {
  const Json* json = value(keys);
  return json != nullptr ? lower(trim(json_text(*json))) : std::string(fallback);
}

bool ModelConfig::mentions_experts() const {
  for (const Json* scope : scopes_) {
    for (const auto& [key, json] : scope->items()) {
      if (lower(key).find("expert") != std::string::npos && !json.is_null()) return true;
    }
  }
  return false;
}

void ModelConfig::add_scopes(const Json& scope) {
  for (const char* key :
       {"text_config", "llm_config", "language_config", "thinker_config", "ffn_config"}) {
    if (const Json* inner = json_member(scope, {key})) add_scopes(*inner);
  }
  scopes_.push_back(&scope);
}

std::pair<std::string_view, const Json*> ModelConfig::find(KeyNames keys) const {
  for (const Json* scope : scopes_) {
    for (const std::string_view key : keys) {
      if (const Json* json = json_member(*scope, {key})) return {key, json};
    }
  }
  return {};
}

}  // namespace moebench
