#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <vector>

// What NCCL EP's kernels leave in memory. Every rank posts a block of bytes, and all see all
// blocks.

namespace moebench::sim {

struct EpGeometry {
  bool low_latency = true;
  std::size_t rank = 0;
  std::size_t ranks = 0;
  std::size_t own_experts = 0;
  std::size_t most_tokens = 0;
  std::size_t most_rows = 0;
  std::size_t most_row_bytes = 0;
  std::size_t topk = 0;

  /// A row for each selection of any rank, and before that a word for its id and for its weight.
  std::size_t block_bytes() const { return ranks * most_tokens * topk * (8 + most_row_bytes); }
};

/// The arrays of one dispatch or combine. Those that it does not have are null.
struct EpArrays {
  std::size_t tokens = 0;
  std::size_t hidden = 0;
  ncclDataType_t type = ncclBfloat16;
  const std::int32_t* ids = nullptr;
  const float* weights = nullptr;
  const std::byte* in = nullptr;
  /// Of a flat combine.
  std::size_t in_rows = SIZE_MAX;
  std::byte* out = nullptr;
  float* out_scales = nullptr;
  std::int64_t* out_ids = nullptr;
  float* out_weights = nullptr;
  std::int32_t* expert_counts = nullptr;
  std::int32_t* row_count = nullptr;

  std::size_t row_bytes() const { return hidden * (type == ncclFloat32 ? 4 : 2); }
};

/// One handle's.
class EpKernels {
 public:
  /// `blocks` has one for each rank, and `table` is the handle's memory.
  EpKernels(const EpGeometry& geometry, std::byte* blocks, std::int32_t* table)
      : geometry_(geometry), blocks_(blocks), table_(table) {}

  void send_tokens(const EpArrays& arrays) const;
  void receive_tokens(const EpArrays& arrays);
  void send_outputs(const EpArrays& arrays) const;
  void sum_outputs(const EpArrays& arrays) const;

 private:
  struct Held {
    std::size_t source;
    std::size_t selection;
    std::size_t place;
  };

  void receive_by_expert(const EpArrays& arrays, std::size_t source);
  void receive_flat(const EpArrays& arrays, std::size_t source);
  /// The slots of a token of `source` that name an expert of this rank.
  std::vector<std::size_t> slots_here(std::size_t source, std::size_t token) const;
  std::size_t selections() const { return geometry_.most_tokens * geometry_.topk; }
  std::int32_t* ids_of(std::size_t rank) const;
  float* weights_of(std::size_t rank) const;
  std::byte* row_of(std::size_t rank, std::size_t row) const;

  EpGeometry geometry_;
  std::byte* blocks_;
  std::int32_t* table_;
  std::vector<Held> held_;
};

}  // namespace moebench::sim
