#include "workload/model.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <initializer_list>
#include <optional>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/json.hpp"
#include "text/text_file.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;
using KeyNames = std::initializer_list<std::string_view>;

constexpr std::size_t largest_model_file = 16 * mib;
constexpr std::string_view by_hand = "give --hidden, --experts and --topk in place of --model";

/// The parts of a config.json that describe the language model, the most specific first.
class Config {
 public:
  explicit Config(const fs::path& path)
      : file_(path), document_(read_text(path, largest_model_file), file_) {
    add_scopes(document_.root());
  }

  /// The first of `keys` that is set.
  std::optional<std::size_t> count(KeyNames keys, std::size_t least, std::size_t most) const {
    const auto [key, json] = find(keys);
    if (json == nullptr) return std::nullopt;
    const std::int64_t value = json_integer(*json).value_or(-1);
    if (std::cmp_less(value, least) || std::cmp_greater(value, most)) {
      throw InputError("{}, line {}: {} is {}, not a whole number from {} to {}; correct it, or {}",
                       file_, document_.line_of(*json), key, excerpt(json_text(*json)), least, most,
                       by_hand);
    }
    return static_cast<std::size_t>(value);
  }

  std::size_t required(KeyNames keys, std::size_t most, std::string_view meaning) const {
    if (const auto value = count(keys, 1, most)) return *value;
    throw InputError("{} does not give {} ({}); use a model's config.json, or {}", file_, meaning,
                     join(std::vector<std::string>(keys.begin(), keys.end()), ", "), by_hand);
  }

  /// The same, but 0 unless it is one usable number, alone or repeated for each layer. The other
  /// commands must not refuse a file over a value that only `layer` needs.
  std::size_t size_or_zero(KeyNames keys) const {
    const Json* json = find(keys).second;
    if (json == nullptr) return 0;
    if (json->is_array() && !json->empty() &&
        std::count(json->begin(), json->end(), json->front()) == std::ssize(*json)) {
      json = &json->front();
    }
    const std::int64_t value = json_integer(*json).value_or(0);
    return value > 0 && std::cmp_less_equal(value, most_hidden) ? value : 0;
  }

  std::string text(KeyNames keys, std::string_view fallback) const {
    const Json* json = find(keys).second;
    return json != nullptr ? lower(trim(json_text(*json))) : std::string(fallback);
  }

  bool mentions_experts() const {
    for (const Json* scope : scopes_) {
      for (const auto& [key, value] : scope->items()) {
        if (lower(key).find("expert") != std::string::npos && !value.is_null()) return true;
      }
    }
    return false;
  }

 private:
  void add_scopes(const Json& scope) {
    for (const char* key :
         {"text_config", "llm_config", "language_config", "thinker_config", "ffn_config"}) {
      if (const Json* inner = json_member(scope, {key})) add_scopes(*inner);
    }
    scopes_.push_back(&scope);
  }

  std::pair<std::string_view, const Json*> find(KeyNames keys) const {
    for (const Json* scope : scopes_) {
      for (const std::string_view key : keys) {
        if (const Json* json = json_member(*scope, {key})) return {key, json};
      }
    }
    return {};
  }

  std::string file_;
  JsonDocument document_;
  std::vector<const Json*> scopes_;
};

Gate read_gate(const Config& config) {
  Gate gate;
  gate.scoring = config.text({"scoring_func", "moe_router_activation_func"}, "");
  const std::string method = config.text({"topk_method"}, "");
  // Files that leave the scoring out descend from DeepSeek-V3, or with this method from V2.
  const bool best_only = method == "group_limited_greedy";
  if (gate.scoring.empty()) gate.scoring = best_only ? "softmax" : "sigmoid";
  if (best_only) gate.scored_experts = 1;
  if (method == "greedy" || config.text({"use_grouped_topk"}, "") == "false") return gate;
  const auto groups = config.count({"n_group", "num_expert_group"}, 0, most_experts);
  if (groups.value_or(0) <= 1) return gate;
  gate.groups = groups.value_or(1);
  gate.kept_groups = config.count({"topk_group"}, 1, gate.groups).value_or(gate.groups);
  return gate;
}

FeedForward read_feed_forward(const Config& config, std::size_t row_width) {
  const std::size_t width = config.size_or_zero(
      {"moe_intermediate_size", "expert_intermediate_size", "moe_ffn_hidden_size",
       "expert_ffn_hidden_size", "ffn_hidden_size", "intermediate_size"});
  if (width == 0) return {};
  std::size_t shared =
      config.size_or_zero({"moe_shared_expert_intermediate_size", "shared_expert_intermediate_size",
                           "shared_intermediate_size"});
  if (shared == 0) {
    shared = width * config.size_or_zero({"n_shared_experts", "num_shared_experts",
                                          "num_shared_expert", "moe_num_shared_experts"});
  }
  // Llama 4 has one that its file does not mention, and Gemma 4 a dense block beside its experts.
  if (config.text({"model_type"}, "").starts_with("llama4") ||
      config.text({"enable_moe_block"}, "") == "true") {
    shared = config.size_or_zero({"intermediate_size"});
  }
  // Where the routed rows are latent, a shared expert still works on the whole hidden size.
  const std::size_t whole = std::max(row_width, config.size_or_zero({"hidden_size", "d_model"}));
  const double experts = static_cast<double>(shared) / static_cast<double>(width) *
                         static_cast<double>(whole) / static_cast<double>(row_width);
  return {width, static_cast<std::size_t>(std::min<double>(std::ceil(experts), most_experts))};
}

Model read_model(const fs::path& path) {
  const Config config(path);
  const KeyNames expert_keys{"n_routed_experts", "num_local_experts", "num_experts",
                             "moe_num_experts"};
  Model model;
  model.name = path.filename() == "config.json"
                   ? fs::absolute(path).lexically_normal().parent_path().filename()
                   : path.stem();
  model.hidden =
      config.count({"routed_expert_hidden_size", "moe_latent_size"}, 0, most_hidden).value_or(0);
  if (model.hidden == 0) {
    model.hidden = config.required({"hidden_size", "d_model"}, most_hidden, "the hidden size");
  }
  const auto experts = config.count(expert_keys, 0, most_experts);
  if (experts ? *experts <= 1 : !config.mentions_experts()) {
    throw InputError("{} is a dense model: it has no routed experts; choose an MoE model, or {}",
                     path.string(), by_hand);
  }
  model.experts = config.required(expert_keys, most_experts, "the expert count");
  model.topk = config.required({"num_experts_per_tok", "num_experts_per_token", "experts_per_token",
                                "top_k_experts", "moe_top_k", "moe_topk", "moe_k"},
                               std::min(most_topk, model.experts), "top-k");
  model.gate = read_gate(config);
  model.feed_forward = read_feed_forward(config, model.hidden);
  return model;
}

}  // namespace

std::vector<Model> model_presets() {
  const Gate grouped{.groups = 8, .kept_groups = 4, .scoring = "sigmoid"};
  return {
      {"deepseek-v3", 7168, 256, 8, grouped, {2048, 1}}, {"kimi-k2", 7168, 384, 8, {}, {2048, 1}},
      {"qwen3-235b", 4096, 128, 8, {}, {1536}},          {"qwen3-30b", 2048, 128, 8, {}, {768}},
      {"mixtral-8x7b", 4096, 8, 2, {}, {14336}},         {"gpt-oss-120b", 2880, 128, 4, {}, {2880}},
      {"llama4-maverick", 5120, 128, 1, {}, {8192, 1}},  {"olmoe", 2048, 64, 8, {}, {1024}}};
}

std::string preset_names() {
  std::vector<std::string> names;
  for (const Model& preset : model_presets()) names.push_back(preset.name);
  return join(names, ", ");
}

Model load_model(std::string_view name_or_path) {
  for (const Model& preset : model_presets()) {
    if (preset.name == lower(trim(name_or_path))) return preset;
  }
  const fs::path path(name_or_path);
  std::error_code ignored;
  if (fs::status(path, ignored).type() == fs::file_type::not_found) {
    throw InputError(
        "--model: '{}' is neither a preset nor a file; give a config.json, its folder "
        "or one of {}",
        name_or_path, preset_names());
  }
  return read_model(fs::is_directory(path, ignored) ? path / "config.json" : path);
}

}  // namespace moebench
