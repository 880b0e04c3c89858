#pragma once

#include "kernels/cuda/counting_sort.cuh"
#include "kernels/cuda/moe.hpp"
#include "kernels/cuda/pieces.cuh"
#include "kernels/cuda/signals.cuh"

namespace moebench::cuda {

static_assert(merge_width == warp_size && 2 * channels == block_warps);

/// How many tokens each member carries. A member may announce its next number while this one
/// still works on the last dispatch, so the layout takes a copy.
struct Carried {
  std::uint32_t announced[most_peers];
  std::uint32_t current[most_peers];
  /// A Failure for each member.
  std::uint32_t objections[most_peers];
};

/// How the blocks of a fused dispatch learn that the layout is complete.
struct LayoutFlags {
  /// The fused dispatches so far, as each block counts them.
  std::uint64_t serials[most_blocks];
  /// The last whose layout each block has finished its part of.
  std::uint64_t done[most_peers];
};

/// Where a selection's row lies; the row is -1 if it did not fit.
struct alignas(8) Place {
  std::int32_t holder;
  std::int32_t row;
};

/// The offsets of a workspace's parts, which follow its Carried.
struct Workspace {
  std::size_t flags = round_up(sizeof(Carried), line_bytes);
  /// How many rows each rank of the job has for each expert.
  std::size_t counts;
  /// A Place for each selection carried here. It is stale unless the expert is on the node.
  std::size_t places;
  /// When merging, for each selection of each member: its row here or -1, and its weight.
  std::size_t inbox_rows;
  std::size_t inbox_weights;
  /// When merging, the sum of a token's rows here, in the place of the first.
  std::size_t partial_sums;
  /// The most selections of a member.
  std::size_t selections;

  Workspace(const MoeSizes& sizes, int members)
      : selections(sizes.most_carried * sizes.shape.topk) {
    const auto words = [](std::size_t count) { return round_up(4 * count, line_bytes); };
    const std::size_t inbox_bytes = sizes.may_merge ? words(members * selections) : 0;
    counts = flags + round_up(sizeof(LayoutFlags), line_bytes);
    places = counts + words(sizes.ranks * sizes.shape.experts);
    inbox_rows = places + words(2 * selections);
    inbox_weights = inbox_rows + inbox_bytes;
    partial_sums = inbox_weights + inbox_bytes;
  }
};

/// One of the tokens that this rank carries.
struct CarriedToken {
  const Tokens& list;
  std::size_t index;
};

/// What a lane knows of its slot of a carried token.
struct Selection {
  /// Negative if the selection is empty or belongs to another node.
  int holder;
  std::int32_t row;
  /// Whether it is the first of the selections that cross the link as one row, and the only one.
  bool leads;
  bool alone;
};

/// How a kernel moves its rows.
enum class Access { unaligned, vectors, bulk };

/// The arguments of the three MoE kernels.
struct MoeJob : Moe {
  Workspace offsets;
  RowFormat format;
  std::uint32_t pieces;
  std::uint32_t topk;
  /// Every rank has this many experts, and the first `larger_ranks` one more.
  std::uint32_t least_experts;
  std::uint32_t larger_ranks;

  explicit MoeJob(const Moe& moe)
      : Moe(moe),
        offsets(sizes, team.size),
        format(dispatch_format(sizes.shape)),
        pieces(static_cast<std::uint32_t>(format.pieces())),
        topk(static_cast<std::uint32_t>(sizes.shape.topk)),
        least_experts(static_cast<std::uint32_t>(sizes.shape.experts / sizes.ranks)),
        larger_ranks(static_cast<std::uint32_t>(sizes.shape.experts % sizes.ranks)) {
    variant.merged = variant.merged && sizes.may_merge;
    format.realigned = variant.realigned;
  }

  /// Whether the workspace holds the tokens, and their pieces can be counted in 31 bits.
  bool fits() const {
    return carried() <= sizes.most_carried && sizes.most_carried * pieces <= INT32_MAX;
  }
  /// The same on every member.
  int grid(int blocks) const { return team_grid(grid_for(sizes.most_carried * pieces, blocks)); }

  __host__ __device__ std::size_t carried() const { return own.count + relayed.count; }
  __device__ CarriedToken token(std::size_t number) const {
    if (number < own.count) return {own, number};
    return {relayed, number - own.count};
  }

  __device__ ExpertRange experts(int member) const {
    const auto rank = static_cast<std::uint32_t>(holders[member].rank);
    const bool larger = rank < larger_ranks;
    return {rank * least_experts + (larger ? rank : larger_ranks),
            least_experts + (larger ? 1 : 0)};
  }

  template <class T>
  __device__ T* part(int member, std::size_t offset) const {
    return reinterpret_cast<T*>(holders[member].workspace + offset);
  }
  __device__ Carried& carried_at(int member) const { return *part<Carried>(member, 0); }
  /// The most that any member carries now, which can be far below the capacity.
  __device__ std::uint32_t most_carried() const {
    std::uint32_t most = 0;
    for (int member = 0; member < team.size; ++member) {
      const std::uint32_t tokens = carried_at(team.rank).current[member];
      most = tokens > most ? tokens : most;
    }
    return most;
  }
  /// Whether `sender` is another member, and carries a token of that number.
  __device__ bool sends(int sender, std::uint32_t token) const {
    return sender < team.size && sender != team.rank &&
           token < carried_at(team.rank).current[sender];
  }
  __device__ std::uint32_t* counts(int member, int source) const {
    return part<std::uint32_t>(member, offsets.counts) + source * sizes.shape.experts;
  }
  __device__ Place* places() const { return part<Place>(team.rank, offsets.places); }
  __device__ std::int32_t* inbox_rows(int member, int sender) const {
    return part<std::int32_t>(member, offsets.inbox_rows) + sender * offsets.selections;
  }
  __device__ float* inbox_weights(int member, int sender) const {
    return part<float>(member, offsets.inbox_weights) + sender * offsets.selections;
  }
  __device__ std::byte* partial_sum(int member, std::int32_t row) const {
    return part<std::byte>(member, offsets.partial_sums) + row * format.value_bytes;
  }

  /// All lanes call this, with consecutive slots. A rank merges nothing for itself.
  __device__ __forceinline__ Selection select(std::size_t number, std::uint32_t slot) const {
    int holder = -1;
    std::int32_t row = -1;
    if (slot < topk) {
      const CarriedToken source = token(number);
      const std::int32_t id = source.list.ids[source.index * topk + slot];
      const Place place = places()[number * topk + slot];
      row = place.row;
      if (experts(place.holder).contains(id) && row >= 0) holder = place.holder;
    }
    if (!variant.merged) return {holder, row, holder >= 0, true};
    const bool crosses = holder >= 0 && holder != team.rank;
    const unsigned group = __match_any_sync(all_lanes, crosses ? holder : most_peers + lane());
    return {holder, row, holder >= 0 && first_lane(group) == lane(), __popc(group) == 1};
  }
};

static_assert(sizeof(MoeJob) <= 4096, "the most that every GPU takes as a kernel's arguments");

/// Dispatch and combine are pipelines. Half of a block's warps produce, and each of the other half
/// consumes what its counterparts on all members produced. An item is a piece of a carried token,
/// and both ends of a channel take the same items in the same rounds.
class Rounds {
 public:
  __device__ explicit Rounds(std::uint32_t items)
      : first_(warp() % channels * gridDim.x + blockIdx.x),
        stride_(channels * gridDim.x),
        count_(items > first_ ? (items - first_ - 1) / stride_ + 1 : 0) {}

  __device__ std::uint32_t count() const { return count_; }
  __device__ std::uint32_t item(std::uint32_t round) const { return first_ + round * stride_; }

  /// A signal waits for the warp's writes to land, so a long run sends only about 16.
  __device__ bool reports(std::uint32_t done) const {
    return done < count_ && done % (count_ / 16 + 1) == 0;
  }

 private:
  std::uint32_t first_;
  std::uint32_t stride_;
  std::uint32_t count_;
};

/// Calls `use(sender, token, piece)` for the item of each other member that has it.
template <class Use>
__device__ __forceinline__ void for_each_sender(const MoeJob& job, std::uint32_t item, Use use) {
  const std::uint32_t token = item / job.pieces;
  for (int first = 0; first < job.team.size; first += warp_size) {
    const bool has_it = job.sends(first + lane(), token);
    for (unsigned left = __ballot_sync(all_lanes, has_it); left != 0; left &= left - 1) {
      use(first + first_lane(left), std::size_t{token}, item % job.pieces);
    }
  }
}

}  // namespace moebench::cuda
