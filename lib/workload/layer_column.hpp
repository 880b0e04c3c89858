#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace moebench {

/// How surely a column of this name numbers layers, the surest lowest; nothing if it does not.
/// Names such as "block" have other uses, so they count only if the user `asks_for_layer`.
std::optional<std::size_t> layer_name_rank(std::string_view name, bool asks_for_layer);

/// 3 for "3", "3.0", "L3" and "model.layers.3.mlp".
std::optional<std::int64_t> layer_number(std::string_view text);

}  // namespace moebench
