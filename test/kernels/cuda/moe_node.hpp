#pragma once

#include "gpu.hpp"
#include "kernels/cuda/moe.hpp"

namespace moebench::testing {

/// The device memory of one rank of a node, with room for `capacity` rows.
struct MoeMember {
  MoeMember(const cuda::MoeSizes& sizes, int members, std::size_t capacity)
      : workspace(cuda::moe_workspace_bytes(sizes, members, capacity)),
        origins(8 * capacity),
        rows(capacity * sizes.shape.dispatch_row_bytes()),
        outputs(capacity * sizes.shape.value_row_bytes()),
        expert_counts(4 * sizes.shape.experts),
        ids(4 * sizes.most_carried * sizes.shape.topk),
        weights(ids.size()),
        tokens(sizes.most_carried * widest_row_bytes(sizes.shape)),
        sums(sizes.most_carried * sizes.shape.value_row_bytes()) {}

  cuda::Holder holder(int rank) const {
    return {rank,
            static_cast<std::uint32_t>(origins.size() / 8),
            workspace.data(),
            origins.data<std::int32_t>(),
            rows.data(),
            outputs.data()};
  }

  /// The first `count` tokens.
  cuda::Tokens own(std::size_t count) const {
    return {count, ids.data<std::int32_t>(), weights.data<float>(), tokens.data(), sums.data()};
  }

  Memory workspace, origins, rows, outputs, expert_counts;
  /// For the carried tokens: the rank's own, then the relayed ones.
  Memory ids, weights, tokens, sums;
};

}  // namespace moebench::testing
