#include "workload/model_config.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/text_file.hpp"
#include "workload/model.hpp"

namespace moebench {
namespace {

std::vector<std::string> spellings_of(ModelKey key) { return split(name_in(model_keys, key), ' '); }

struct KnownKey {
  ModelKey key;
  /// Among the spellings of that key.
  std::size_t place;
};

const KnownKey* find_key(const std::string& spelling) {
  static const auto known = [] {
    std::map<std::string, KnownKey> all;
    for (const ModelKey key : values_in(model_keys)) {
      for (const std::string& one : spellings_of(key)) all.emplace(one, KnownKey{key, all.size()});
    }
    return all;
  }();
  const auto found = known.find(spelling);
  return found != known.end() ? &found->second : nullptr;
}

/// Files have many switches and rates named "moe", so of those only sizes and sections count.
bool may_matter(const std::string& spelling, const Json& value) {
  static const std::vector<std::string> harmless = spellings_of(ModelKey::no_effect);
  const auto has = [&](std::string_view part) { return spelling.find(part) != std::string::npos; };
  if (value == false || value == 0 || value.empty()) return false;
  const bool is_size = value.is_number_integer() || value.is_structured();
  return (has("expert") || (has("moe") && is_size)) && std::ranges::none_of(harmless, has);
}

}  // namespace

ModelConfig::ModelConfig(const std::filesystem::path& path)
    : file_(path), document_(read_text(path, 16 * mib), file_) {
  read_section(document_.root(), false);
}

void ModelConfig::read_section(const Json& section, bool is_moe) {
  if (!section.is_object()) return;
  for (const ModelKey kind : {ModelKey::moe_section, ModelKey::section}) {
    for (const std::string& name : spellings_of(kind)) {
      if (const Json* inner = json_member(section, {name}))
        read_section(*inner, kind == ModelKey::moe_section);
    }
  }
  std::map<std::size_t, std::pair<ModelKey, Setting>> by_place;
  for (const auto& [name, json] : section.get_ref<const Json::object_t&>()) {
    if (json.is_null()) continue;
    const std::string spelling = (is_moe ? "moe_" : "") + lower(name);
    const KnownKey* known = find_key(spelling);
    if (known == nullptr) known = find_key(lower(name));
    if (known != nullptr) {
      by_place[known->place] = {known->key, {name, &json}};
    } else if (may_matter(spelling, json)) {
      unknown_.push_back({name, &json});
    }
  }
  for (const auto& [place, setting] : by_place) settings_.insert(setting);
}

const Json* ModelConfig::value(ModelKey key) const {
  return settings_.contains(key) ? settings_.at(key).json : nullptr;
}

std::string_view ModelConfig::spelling(ModelKey key) const {
  return settings_.contains(key) ? settings_.at(key).spelling : "";
}

std::string ModelConfig::text(ModelKey key) const {
  return settings_.contains(key) ? lower(trim(json_text(*value(key)))) : "";
}

std::optional<std::size_t> ModelConfig::number(ModelKey key, std::size_t least,
                                               std::size_t most) const {
  const Json* json = value(key);
  if (json == nullptr) return std::nullopt;
  // Hunyuan writes false for none.
  const auto whole = [](const Json& one) {
    return one.is_null() || one == false ? 0 : json_integer(one).value_or(-1);
  };
  std::set<std::int64_t> numbers;
  if (!json->is_array()) {
    numbers.insert(whole(*json));
  } else if (!json->empty() && text(ModelKey::model_type).starts_with("ernie")) {
    // Its lists are for text and then for images.
    numbers.insert(whole(json->front()));
  } else {
    for (const Json& layer : *json) numbers.insert(whole(layer));
    // Those are dense layers.
    if (numbers.size() > 1) numbers.erase(0);
  }
  if (numbers.size() != 1 || std::cmp_less(*numbers.begin(), least) ||
      std::cmp_greater(*numbers.begin(), most)) {
    return std::nullopt;
  }
  return *numbers.begin();
}

std::optional<std::size_t> ModelConfig::count(ModelKey key, std::size_t least, std::size_t most,
                                              std::string_view option) const {
  const Json* json = value(key);
  const auto usable = number(key, least, most);
  if (json == nullptr || usable) return usable;
  throw InputError(
      "{}, line {}: {} is {}, not {} whole number from {} to {}; correct it, or add {}", file_,
      document_.line_of(*json), spelling(key), excerpt(json_text(*json)),
      json->is_array() ? "for all layers the same" : "a", least, most, option);
}

std::size_t ModelConfig::size_or_zero(ModelKey key) const {
  return number(key, 0, most_hidden).value_or(0);
}

std::string ModelConfig::unknown_keys() const {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> named;
  for (const auto& [name, json] : unknown_) {
    if (named.size() == most_named) return join(named, ", ") + ", ...";
    named.push_back(fmt::format("{} (line {})", excerpt(name), document_.line_of(*json)));
  }
  return join(named, ", ");
}

}  // namespace moebench
