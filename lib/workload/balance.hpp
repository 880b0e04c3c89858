#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace moebench {

/// For each expert, the slots that hold a copy of it.
using Replicas = std::vector<std::vector<std::int32_t>>;

/// Places experts with these loads, and `redundant` copies, on slots that sit on ranks as `Blocks`
/// assigns them. It follows DeepSeek's EPLB, then swaps pairs while that relieves the busiest rank.
/// Where `groups` groups of adjacent experts divide among equal nodes, each stays in one node.
Replicas balance_experts(std::span<const double> loads, std::size_t redundant,
                         std::span<const int> node_of, std::size_t groups);

}  // namespace moebench
