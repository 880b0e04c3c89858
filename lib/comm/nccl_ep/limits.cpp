#include "comm/nccl_ep/limits.hpp"

#include <numeric>

#include "base/blocks.hpp"
#include "base/dtype.hpp"
#include "base/units.hpp"

// The figures are from the sources and release notes of NCCL EP 0.2.

namespace moebench {
namespace {

constexpr std::size_t warps_in_ep_block = 32;

std::string common_limit(const MpiRanks& ranks, const MoeRoom& room) {
  const MoeShape& shape = room.shape;
  if (ranks.nodes() > 8) return "takes up to 8 nodes";
  for (int node = 0; node < ranks.nodes(); ++node) {
    if (ranks.members(node).size() > 8) return "takes up to 8 ranks on a node";
  }
  if (shape.experts % ranks.size() != 0) return "needs the same number of experts on every rank";
  if (shape.topk > std::min(shape.experts, warps_in_ep_block))
    return "takes a top-k of up to 32, and up to the number of experts";
  if (std::ranges::max(room.tokens_of) > 8192) return "takes up to 8192 tokens a rank";
  return {};
}

/// A block has a group of warps for each of its experts.
std::string low_latency_limit(const MoeShape& shape, std::size_t sms) {
  constexpr std::size_t most_groups = 14;
  constexpr std::size_t bytes_for_warp = kib;
  if (shape.casts() && shape.dtype != Dtype::fp8)
    return fmt::format("does not cast to {} by expert; use the rank layout", name_of(shape.dtype));
  if (shape.value_row_bytes() % bytes_for_warp != 0) {
    return fmt::format("needs a hidden size that is a multiple of {} by expert",
                       bytes_for_warp / size_of(shape.value_dtype()));
  }
  if (shape.experts < 2) return "needs at least 2 experts";
  const std::size_t least_sms = std::max<std::size_t>(ceil_div(shape.experts, most_groups), 2);
  if (sms < least_sms)
    return fmt::format("needs at least {} blocks for {} experts", least_sms, shape.experts);
  const std::size_t groups = ceil_div(shape.experts, sms);
  // One warp only steers the others.
  const std::size_t warps = warps_in_ep_block / groups * groups - 1;
  if (shape.topk > warps) return fmt::format("takes a top-k of up to {} here", warps);
  if (shape.value_row_bytes() > warps * bytes_for_warp)
    return fmt::format("takes rows of up to {} KiB here", warps);
  return {};
}

/// NCCL makes teams of equal size from ranks that are adjacent and share a node.
std::size_t team_size(const MpiRanks& ranks) {
  int size = ranks.size();
  for (int rank = 1; rank < ranks.size(); ++rank) {
    if (ranks.node_of()[rank] != ranks.node_of()[rank - 1]) size = std::gcd(size, rank);
  }
  return size;
}

std::string high_throughput_limit(const Route& route, const MoeRoom& room) {
  const MoeShape& shape = room.shape;
  if (shape.dispatch_row_bytes() % 16 != 0 || shape.value_row_bytes() % 16 != 0)
    return "needs rows that are multiples of 16 bytes by rank";
  // Its combine keeps up to a dozen rows in a block's shared memory.
  if (shape.value_row_bytes() > 16 * kib) return "has room for rows of up to 16 KiB by rank";
  if (room.experts * team_size(route.ranks()) % 4 != 0)
    return "needs a multiple of 4 experts on a node by rank";
  // It sets up a barrier for each of that many.
  if (route.options().blocks > 0 && route.device().workers() > 16)
    return "takes up to 16 blocks by rank";
  return {};
}

}  // namespace

std::string nccl_ep_limit(const Route& route, const MoeRoom& room) {
  std::string limit = common_limit(route.ranks(), room);
  if (limit.empty()) {
    limit = room.layout == MoeLayout::rank
                ? high_throughput_limit(route, room)
                : low_latency_limit(room.shape, route.device().workers());
  }
  return limit.empty() ? limit : "NCCL EP " + limit;
}

}  // namespace moebench
