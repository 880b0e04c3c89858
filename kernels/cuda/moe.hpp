#pragma once

#include "base/shape.hpp"
#include "kernels/cuda/team.hpp"

namespace moebench::cuda {

// Dispatch and combine inside a node, whose ranks are the team. A rank *carries* its own tokens,
// then those that it relays for ranks of other nodes. It *holds* the rows of its experts.

/// The same on every member.
struct MoeSizes {
  MoeShape shape;
  /// Over all nodes.
  int ranks = 1;
  /// The most tokens that any member carries.
  std::size_t most_carried = 0;
  /// Whether the workspace has room for merging.
  bool may_merge = false;
};

/// Ways to the same rows and, but for rounding, the same sums. The same on every member.
struct MoeVariant {
  /// A token crosses to another member once, however many of its experts are there, and their
  /// weighted sum comes back. That adds a pass through the holder's memory. Otherwise, or without
  /// room for it, each selection's row crosses.
  bool merged = false;
  /// The dispatch kernel lays out the rows itself, which saves a launch.
  bool fused = false;
  /// Rows of whole vectors move by bulk copies, which needs moe_has_bulk_copies().
  bool bulk_dispatch = false;
  bool bulk_combine = false;
  /// Rows that are aligned to only 4 bytes, as most cast rows are, are still written in vectors.
  bool realigned = false;
};

/// Whether the current GPU has bulk asynchronous copies, and the shared memory that they need.
bool moe_has_bulk_copies();

/// Only selections in the same run of this many slots are merged.
inline constexpr std::size_t merge_width = 32;

/// The size of Holder::workspace, for a member with room for `capacity` rows.
std::size_t moe_workspace_bytes(const MoeSizes& sizes, int members, std::size_t capacity);

/// One member's buffers, which all members can reach.
struct Holder {
  /// Over all nodes.
  int rank = 0;
  std::uint32_t capacity = 0;
  /// Zeroed at first, and aligned to 16 bytes.
  std::byte* workspace = nullptr;
  /// For each row, its source's rank and then token * topk + slot. Aligned to 8 bytes.
  std::int32_t* origins = nullptr;
  std::byte* rows = nullptr;
  const std::byte* outputs = nullptr;
};

/// Tokens that lie one after another, with top-k ids and weights for each. Ids of experts on other
/// nodes are ignored.
struct Tokens {
  std::size_t count = 0;
  const std::int32_t* ids = nullptr;
  const float* weights = nullptr;
  const std::byte* rows = nullptr;
  std::byte* sums = nullptr;
};

/// The relayed tokens from one rank.
struct RelayedMessage {
  std::int32_t source;
  std::uint32_t first;
  std::uint32_t count;
};

struct Moe {
  MoeSizes sizes;
  MoeVariant variant;
  Team team;
  std::array<Holder, most_peers> holders{};
  std::int32_t* expert_counts = nullptr;
  /// Mapped host memory. If any member has too many tokens or rows, or names an unknown expert, the
  /// layout of every member says so here. The kernels go on without the rows in question.
  FailureWord* refusal = nullptr;
  /// Whether this member brought more than it has room for, and so carries none.
  bool too_many_tokens = false;
  /// Rows in the value type. Their sums cover this node's experts; add_rows() adds the others.
  Tokens own;
  /// Rows as dispatched, so already cast. Their sums may overwrite them.
  Tokens relayed;
  /// Each relayed token's number at its source.
  const std::int32_t* relayed_numbers = nullptr;
  /// In device memory and in the order of `relayed`: one, even if empty, for every rank that this
  /// one is the gateway of.
  const RelayedMessage* messages = nullptr;
  int message_count = 0;
};

/// Exchanges the counts and finds every selection's row. It reads no rows. When fused it does
/// nothing, and what is said of it holds for moe_dispatch().
cudaError_t moe_layout(cudaStream_t stream, const Moe& moe, int blocks);
/// After each moe_layout(). When it ends, this rank's rows and origins are complete.
cudaError_t moe_dispatch(cudaStream_t stream, const Moe& moe, int blocks);
/// Peers may read this rank's outputs and workspace until its next moe_layout() has ended.
cudaError_t moe_combine(cudaStream_t stream, const Moe& moe, int blocks);

}  // namespace moebench::cuda
