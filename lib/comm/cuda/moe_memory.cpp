#include "comm/cuda/moe_memory.hpp"

#include "base/cast.hpp"

namespace moebench {
namespace {

/// Offsets in a rank's peer memory, which starts with the kernels' workspace.
struct MoeOffsets {
  std::size_t origins, rows, outputs, end;

  MoeOffsets(const cuda::MoeSizes& sizes, int members, std::size_t capacity) {
    const auto after = [](std::size_t start, std::size_t bytes) {
      return round_up(start + bytes, 512);
    };
    const MoeShape& shape = sizes.shape;
    origins = after(0, cuda::moe_workspace_bytes(sizes, members, capacity));
    rows = after(origins, capacity * sizeof(RowOrigin));
    outputs = shape.casts() ? after(rows, capacity * shape.dispatch_row_bytes()) : rows;
    end = after(outputs, capacity * shape.value_row_bytes());
  }
};

}  // namespace

MoeMemory::MoeMemory(comm::CudaDevice& device, const MpiRanks& node, const cuda::MoeSizes& sizes,
                     std::span<const int> ranks, std::span<const std::size_t> capacities)
    : bytes_(MoeOffsets(sizes, node.size(), capacities[ranks[node.rank()]]).end),
      memory_(device, node, bytes_),
      expert_counts_(device, Blocks(sizes.shape.experts, sizes.ranks).size(ranks[node.rank()])),
      call_{.sizes = sizes,
            .team = memory_.team(),
            .expert_counts = expert_counts_.device(),
            .refusal = device.refusal()} {
  for (int member = 0; member < node.size(); ++member) {
    const int rank = ranks[member];
    const MoeOffsets at(sizes, node.size(), capacities[rank]);
    std::byte* base = memory_.of(member);
    call_.holders.at(member) = {rank,           narrow<std::uint32_t>(capacities[rank]),
                                base,           reinterpret_cast<std::int32_t*>(base + at.origins),
                                base + at.rows, base + at.outputs};
  }
}

MemoryNeed MoeMemory::need(const cuda::MoeSizes& sizes, int members, std::size_t capacity) {
  return PeerMemory::need(MoeOffsets(sizes, members, capacity).end);
}

Dispatched MoeMemory::buffers() const {
  const cuda::Holder& own = call_.holders.at(call_.team.rank);
  return {.rows = own.rows,
          .origins = reinterpret_cast<RowOrigin*>(own.origins),
          .expert_counts = call_.expert_counts,
          .outputs = own.rows + (own.outputs - own.rows)};
}

}  // namespace moebench
