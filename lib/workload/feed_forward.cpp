#include "workload/feed_forward.hpp"

#include <algorithm>
#include <cmath>

#include "workload/model.hpp"
#include "workload/model_config.hpp"

namespace moebench {
namespace {

std::size_t shared_experts_of(const ModelConfig& config, std::size_t width, std::size_t row_width) {
  std::size_t shared = config.size_or_zero(ModelKey::shared_width);
  if (shared == 0) shared = width * config.size_or_zero(ModelKey::shared_experts);
  // Llama 4 has one that its file does not mention.
  if (shared == 0 && (config.text(ModelKey::model_type).starts_with("llama4") ||
                      config.text(ModelKey::has_shared_expert) == "true")) {
    shared = config.size_or_zero(ModelKey::dense_width);
  }
  // Where the routed rows are latent, a shared expert still works on the whole hidden size.
  const std::size_t whole = std::max(row_width, config.size_or_zero(ModelKey::hidden));
  const double experts = static_cast<double>(shared) / static_cast<double>(width) *
                         static_cast<double>(whole) / static_cast<double>(row_width);
  return static_cast<std::size_t>(std::min<double>(std::ceil(experts), most_experts));
}

/// The items of a list, which may be written as "3,4,5".
std::size_t list_length(const ModelConfig& config, ModelKey key) {
  const Json* list = config.value(key);
  if (list != nullptr && list->is_array()) return list->size();
  const std::string text = config.text(key);
  return text.find(',') != std::string::npos ? split(text, ',').size() : 0;
}

std::size_t moe_layers_of(const ModelConfig& config) {
  // Some files list the layers' kinds.
  if (const std::string kinds = config.text(ModelKey::layer_pattern); !kinds.empty())
    return std::ranges::count(kinds, 'e');
  for (const ModelKey key : {ModelKey::layer_step, ModelKey::layer_kinds}) {
    const Json* kinds = config.value(key);
    if (kinds == nullptr || !kinds->is_array()) continue;
    const auto listed = std::count_if(kinds->begin(), kinds->end(), [](const Json& kind) {
      return kind == 1 || kind == true || kind == "sparse" || kind == "moe";
    });
    if (listed > 0) return listed;
  }
  if (const std::size_t listed = list_length(config, ModelKey::moe_layer_list)) return listed;
  std::size_t all = config.size_or_zero(ModelKey::layers);
  if (const auto last = config.number(ModelKey::last_moe_layer, 0, all))
    all = std::min(all, *last + 1);
  const std::size_t dense =
      config.size_or_zero(ModelKey::dense_layers) + list_length(config, ModelKey::dense_layer_list);
  const std::size_t step = config.size_or_zero(ModelKey::layer_step);
  return (all - std::min(dense, all)) / std::max<std::size_t>(step, 1);
}

std::optional<WeightFormat> format_named(const std::string& name) {
  const auto* found = std::ranges::find(weight_format_names, name, &Name<WeightFormat>::text);
  return found != weight_format_names.end() ? std::optional(found->value) : std::nullopt;
}

std::optional<WeightFormat> quantised_format(const Json& scheme) {
  const auto text = [](const Json& object, std::initializer_list<std::string_view> keys) {
    const Json* json = json_member(object, keys);
    return json != nullptr ? lower(json_text(*json)) : "";
  };
  for (const char* key : {"quant_algo", "format", "quant_method", "qformat_weight"}) {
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
  auto format = format_named(config.text(ModelKey::expert_dtype));
  if (const Json* scheme = config.value(ModelKey::quantization); !format && scheme != nullptr)
    format = quantised_format(*scheme);
  if (!format) format = format_named(config.text(ModelKey::dtype));
  return format.value_or(WeightFormat::bf16);
}

}  // namespace

FeedForward read_feed_forward(const ModelConfig& config, std::size_t row_width) {
  const std::size_t width =
      config.size_or_zero(config.value(ModelKey::expert_width) != nullptr ? ModelKey::expert_width
                          : config.value(ModelKey::moe_hidden) != nullptr ? ModelKey::moe_hidden
                                                                          : ModelKey::dense_width);
  return {width, width > 0 ? shared_experts_of(config, width, row_width) : 0, moe_layers_of(config),
          weight_format_of(config), config.text(ModelKey::activation) == "relu2" ? 2U : 3U};
}

}  // namespace moebench
