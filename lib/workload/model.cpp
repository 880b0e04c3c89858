#include "workload/model.hpp"

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "workload/model_config.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;

/// In the order in which a folder is searched.
constexpr std::array model_file_names{"config.json", "params.json"};

/// A fault in the file is an error only if the user has not said what to do instead.
std::optional<std::size_t> count_unless(bool stated, const ModelConfig& config, ModelKey key,
                                        std::size_t least, std::size_t most,
                                        std::string_view option) {
  return stated ? config.number(key, least, most) : config.count(key, least, most, option);
}

std::size_t required_size(const ModelConfig& config, ModelKey key, std::size_t most,
                          std::size_t stated, std::string_view meaning, std::string_view option) {
  const std::size_t size = count_unless(stated > 0, config, key, 1, most, option).value_or(stated);
  if (size > 0) return size;
  const std::string unknown = config.unknown_keys();
  throw InputError("{} does not give {} under a known key, such as {}{}; add {}", config.file(),
                   meaning, split(name_in(model_keys, key), ' ')[0],
                   unknown.empty() ? "" : ", but it has " + unknown, option);
}

Gate read_gate(const ModelConfig& config, bool routing_stated) {
  Gate gate;
  gate.scoring = config.text(ModelKey::scoring);
  const std::string method = config.text(ModelKey::group_method);
  // Files that leave the scoring out descend from DeepSeek-V3, or with this method from V2.
  // DeepSeek's and Mistral's own files, which say "dim", name no method and default to V2's.
  const bool best_only =
      method == "group_limited_greedy" || (config.spelling(ModelKey::hidden) == "dim" &&
                                           (gate.scoring.empty() || gate.scoring == "softmax"));
  if (gate.scoring.empty()) gate.scoring = best_only ? "softmax" : "sigmoid";
  if (best_only) gate.scored_experts = 1;
  if (method == "greedy" || config.text(ModelKey::uses_groups) == "false") return gate;
  const auto count = [&](ModelKey key, std::size_t least, std::size_t most) {
    return count_unless(routing_stated, config, key, least, most, "--routing uniform");
  };
  const std::size_t groups = count(ModelKey::groups, 0, most_experts).value_or(0);
  if (groups <= 1) return gate;
  gate.groups = groups;
  gate.kept_groups = count(ModelKey::kept_groups, 1, groups).value_or(groups);
  return gate;
}

std::size_t read_row_width(const ModelConfig& config, std::size_t stated) {
  const bool has_both = config.value(ModelKey::expert_width) != nullptr &&
                        config.value(ModelKey::latent_width) == nullptr;
  const std::size_t latent =
      count_unless(stated > 0, config, has_both ? ModelKey::moe_hidden : ModelKey::latent_width, 0,
                   most_hidden, "--hidden")
          .value_or(0);
  if (latent > 0) return latent;
  return required_size(config, ModelKey::hidden, most_hidden, stated, "the hidden size",
                       "--hidden");
}

bool is_dense(const ModelConfig& config) {
  if (config.value(ModelKey::experts) != nullptr)
    return config.number(ModelKey::experts, 0, 1).has_value();
  return config.value(ModelKey::topk) == nullptr && config.unknown_keys().empty() &&
         config.value(ModelKey::expert_width) == nullptr;
}

Model read_model(const fs::path& path, const StatedModel& stated) {
  const ModelConfig config(path);
  Model model;
  model.name = std::ranges::count(model_file_names, path.filename().string()) > 0
                   ? fs::absolute(path).lexically_normal().parent_path().filename()
                   : path.stem();
  model.hidden = read_row_width(config, stated.hidden);
  if (stated.experts == 0 && is_dense(config)) {
    throw InputError(
        "{} is a dense model: it has no routed experts; choose an MoE model, or add --experts and "
        "--topk",
        path.string());
  }
  model.experts = required_size(config, ModelKey::experts, most_experts, stated.experts,
                                "the expert count", "--experts");
  model.topk = required_size(config, ModelKey::topk,
                             std::min(most_topk, std::max(model.experts, stated.experts)),
                             stated.topk, "top-k", "--topk");
  model.identity_experts =
      count_unless(stated.dropped, config, ModelKey::identity_experts, 0, most_experts, "--dropped")
          .value_or(0);
  model.gate = read_gate(config, stated.routing);
  model.feed_forward = read_feed_forward(config, model.hidden);
  if (const std::string unknown = config.unknown_keys(); !unknown.empty()) {
    model.warning = one_line(fmt::format(
        "{}: unknown keys about experts were ignored: {}; if they change the traffic, state it "
        "with --hidden, --experts, --topk or --dropped",
        path.string(), unknown));
  }
  return model;
}

}  // namespace

std::vector<Model> model_presets() {
  const Gate grouped{.groups = 8, .kept_groups = 4, .scoring = "sigmoid"};
  using enum WeightFormat;
  return {{"deepseek-v3", 7168, 256, 8, grouped, {2048, 1, 58, fp8}},
          {"kimi-k2", 7168, 384, 8, {}, {2048, 1, 60, fp8}},
          {"qwen3-235b", 4096, 128, 8, {}, {1536, 0, 94}},
          {"qwen3-30b", 2048, 128, 8, {}, {768, 0, 48}},
          {"mixtral-8x7b", 4096, 8, 2, {}, {14336, 0, 32}},
          {"gpt-oss-120b", 2880, 128, 4, {}, {2880, 0, 36, mxfp4}},
          {"llama4-maverick", 5120, 128, 1, {}, {8192, 1, 24}},
          {"olmoe", 2048, 64, 8, {}, {1024, 0, 16}}};
}

std::string preset_names() {
  std::vector<std::string> names;
  for (const Model& preset : model_presets()) names.push_back(preset.name);
  return join(names, ", ");
}

Model load_model(std::string_view name_or_path, const StatedModel& stated) {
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
  if (!fs::is_directory(path, ignored)) return read_model(path, stated);
  for (const char* name : model_file_names) {
    if (fs::exists(path / name, ignored)) return read_model(path / name, stated);
  }
  throw InputError("cannot read {}: the folder has neither that nor a params.json; name the file",
                   (path / "config.json").string());
}

}  // namespace moebench
