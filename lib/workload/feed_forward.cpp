#include "workload/feed_forward.hpp"

#include <algorithm>
#include <cmath>

#include "workload/model.hpp"
#include "workload/model_config.hpp"

namespace moebench {
namespace {

std::size_t shared_experts_of(const ModelConfig& config, std::size_t width, std::size_t row_width) {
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
  return static_cast<std::size_t>(std::min<double>(std::ceil(experts), most_experts));
}

std::size_t moe_layers_of(const ModelConfig& config) {
  // Some files list the layers' kinds.
  if (const std::string kinds = config.text({"hybrid_override_pattern"}, ""); !kinds.empty())
    return std::ranges::count(kinds, 'e');
  const Json* kinds = config.value({"moe_layer_freq", "mlp_layer_types", "layers_block_type"});
  if (kinds != nullptr && kinds->is_array()) {
    const auto listed = std::count_if(kinds->begin(), kinds->end(), [](const Json& kind) {
      return kind == 1 || kind == "sparse" || kind == "moe";
    });
    if (listed > 0) return listed;
  }
  const std::size_t all = config.size_or_zero({"num_hidden_layers", "n_layers", "num_layers"});
  std::size_t dense = config.size_or_zero(
      {"first_k_dense_replace", "n_dense_layers", "num_dense_layers", "moe_layer_start_index"});
  const Json* only_dense = config.value({"mlp_only_layers"});
  if (only_dense != nullptr && only_dense->is_array()) dense += only_dense->size();
  const std::size_t step =
      config.size_or_zero({"moe_layer_freq", "interleave_moe_layer_step", "decoder_sparse_step",
                           "expert_layer_period", "moe_layer_interval"});
  return (all - std::min(dense, all)) / std::max<std::size_t>(step, 1);
}

std::optional<WeightFormat> format_named(const std::string& name) {
  const auto* found = std::ranges::find(weight_format_names, name, &Name<WeightFormat>::text);
  return found != weight_format_names.end() ? std::optional(found->value) : std::nullopt;
}

std::optional<WeightFormat> quantised_format(const Json& scheme) {
  const auto text = [](const Json& object, KeyNames keys) {
    const Json* json = json_member(object, keys);
    return json != nullptr ? lower(json_text(*json)) : "";
  };
  for (const char* key : {"quant_algo", "format", "quant_method"}) {
    for (const char* name : {"nvfp4", "mxfp4", "mxfp8", "fp8"}) {
      if (text(scheme, {key}).find(name) != std::string::npos) return format_named(name);
    }
  }
  // The others give a width in bits, for all weights or for each group of them.
  const Json* weights = &scheme;
  const Json* groups = json_member(scheme, {"config_groups"});
  if (groups != nullptr && !groups->empty()) weights = json_member(groups->front(), {"weights"});
  if (weights == nullptr) return std::nullopt;
  return format_named((text(*weights, {"type"}) == "float" ? "fp" : "int") +
                      text(*weights, {"num_bits", "bits"}));
}

WeightFormat weight_format_of(const ModelConfig& config) {
  auto format = format_named(config.text({"expert_dtype"}, ""));
  if (const Json* scheme = config.value({"quantization_config"}); !format && scheme != nullptr)
    format = quantised_format(*scheme);
  if (!format) format = format_named(config.text({"torch_dtype", "dtype"}, ""));
  return format.value_or(WeightFormat::bf16);
}

}  // namespace

FeedForward read_feed_forward(const ModelConfig& config, std::size_t row_width) {
  const std::size_t width = config.size_or_zero(
      {"moe_intermediate_size", "expert_intermediate_size", "moe_ffn_hidden_size",
       "expert_ffn_hidden_size", "ffn_hidden_size", "intermediate_size"});
  return {width, width > 0 ? shared_experts_of(config, width, row_width) : 0, moe_layers_of(config),
          weight_format_of(config), config.text({"mlp_hidden_act"}, "") == "relu2" ? 2U : 3U};
}

}  // namespace moebench
