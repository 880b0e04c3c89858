#pragma once

#include <array>
#include <string_view>

#include "base/names.hpp"

namespace moebench {

/// What a key of a model's file tells.
enum class ModelKey {
  section,
  moe_section,
  model_type,
  hidden,
  latent_width,
  moe_hidden,
  experts,
  identity_experts,
  topk,
  groups,
  kept_groups,
  uses_groups,
  group_method,
  scoring,
  expert_width,
  dense_width,
  shared_width,
  shared_experts,
  has_shared_expert,
  activation,
  layers,
  dense_layers,
  dense_layer_list,
  moe_layer_list,
  last_moe_layer,
  layer_step,
  layer_kinds,
  layer_pattern,
  expert_dtype,
  quantization,
  dtype,
  no_effect,
};

/// Every spelling that is read. Where a file has two of a kind, the earlier one here wins. A key
/// in a `moe_section` is first looked up with "moe_" before it: there `top_k` is the router's, and
/// anywhere else it is the sampler's.
inline constexpr auto model_keys = std::to_array<Name<ModelKey>>({
    {ModelKey::section,
     "text_config llm_config language_config lm_config thinker_config ffn_config model_args"},
    {ModelKey::moe_section, "moe moe_args moe_config moe_cfg"},
    {ModelKey::model_type, "model_type"},
    {ModelKey::hidden, "hidden_size d_model dim n_embd model_dim emb_size embedding_length"},
    {ModelKey::latent_width, "routed_expert_hidden_size moe_latent_size moe_latent_dim"},
    // The latent width in a file that also has an `expert_width`, and otherwise that.
    {ModelKey::moe_hidden, "moe_hidden_size"},
    {ModelKey::experts,
     "n_routed_experts num_local_experts num_experts moe_num_experts num_routed_experts "
     "num_moe_experts moe_num_primary_experts moe_n_experts n_experts n_expert expert_count"},
    {ModelKey::identity_experts, "zero_expert_num num_zero_experts n_zero_experts"},
    {ModelKey::topk,
     "num_experts_per_tok num_experts_per_token experts_per_token top_k_experts moe_top_k moe_topk "
     "moe_k n_activated_experts num_activated_experts experts_top_k expert_top_k moe_router_topk "
     "router_top_k num_selected_experts num_active_experts moe_num_active_primary_experts "
     "n_expert_per_token n_experts_per_tok expert_used_count num_selects"},
    {ModelKey::groups,
     "n_group num_expert_group n_expert_groups num_expert_groups moe_router_num_groups"},
    {ModelKey::kept_groups,
     "topk_group n_limited_groups num_limited_groups num_expert_groups_per_tok "
     "moe_router_group_topk"},
    {ModelKey::uses_groups, "use_grouped_topk"},
    {ModelKey::group_method, "topk_method"},
    {ModelKey::scoring,
     "scoring_func moe_router_activation_func score_func score_function moe_router_activation "
     "moe_router_score_func moe_router_score_function moe_gate_act expert_selection_fn"},
    {ModelKey::expert_width,
     "moe_intermediate_size expert_intermediate_size moe_ffn_hidden_size expert_ffn_hidden_size "
     "moe_inter_dim expert_hidden_dim expert_hidden_size moe_hidden_dim "
     "expert_feed_forward_length"},
    {ModelKey::dense_width, "ffn_hidden_size intermediate_size hidden_dim d_ff ffn_dim"},
    {ModelKey::shared_width,
     "moe_shared_expert_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
     "shared_experts_intermediate_size share_expert_dim share_expert_dims"},
    {ModelKey::shared_experts,
     "n_shared_experts num_shared_experts num_shared_expert moe_num_shared_experts"},
    // One of the dense width. Gemma 4's is a dense block beside its experts.
    {ModelKey::has_shared_expert, "enable_moe_block use_shared_expert"},
    {ModelKey::activation, "mlp_hidden_act"},
    {ModelKey::layers, "num_hidden_layers n_layers num_layers n_layer"},
    {ModelKey::dense_layers,
     "first_k_dense_replace n_dense_layers num_dense_layers moe_layer_start_index "
     "n_dense_first_layers moe_layer_num_skipped"},
    {ModelKey::dense_layer_list, "mlp_only_layers"},
    {ModelKey::moe_layer_list, "moe_layers moe_layers_enum moe_layer_list"},
    {ModelKey::last_moe_layer, "moe_layer_end_index"},
    // The first may also be a list of kinds.
    {ModelKey::layer_step,
     "moe_layer_freq interleave_moe_layer_step decoder_sparse_step expert_layer_period "
     "moe_layer_interval moe_layer_frequency moe_expert_interval expert_interval route_every_n"},
    {ModelKey::layer_kinds, "mlp_layer_types layers_block_type is_moe_layer moe_layer_layout"},
    {ModelKey::layer_pattern, "hybrid_override_pattern"},
    {ModelKey::expert_dtype, "expert_dtype"},
    {ModelKey::quantization, "quantization_config quantization"},
    {ModelKey::dtype, "torch_dtype dtype"},
    // Parts of the names of keys that speak of experts but change neither the shape nor the
    // traffic.
    {ModelKey::no_effect,
     "bias loss coef norm scal swiglu jitter noise dropout parallel overlap impl offset strategy "
     "moe_capacity zero_expert_type shared_expert_sink shared_expert_gate enable_shared_expert"},
});

}  // namespace moebench
