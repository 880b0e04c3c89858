#include "workload/model.hpp"

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "workload/model_config.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;

Gate read_gate(const ModelConfig& config) {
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

Model read_model(const fs::path& path) {
  const ModelConfig config(path);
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
                     path.string(), model_by_hand);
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
