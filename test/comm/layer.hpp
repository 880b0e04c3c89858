#pragma once

#include "moebench/moe.hpp"
#include "routes.hpp"

namespace moebench::test {

/// One batch of real-valued tokens through a layer. Every rank can make every other's inputs, and
/// so compute the whole exchange serially.
class Batch {
 public:
  /// `counts` are the tokens of each rank. `route` may change a rank's ids.
  Batch(Communicator& comm, const MoeShape& shape, const std::vector<std::size_t>& counts,
        std::uint64_t seed,
        const std::function<void(int rank, std::vector<std::int32_t>& ids)>& route = {});

  /// What it expects of a dispatch and a combine.
  MoeLayout layout = MoeLayout::expert;
  bool gathered = false;

  /// This rank's, in the caller's own memory.
  MoeTokens tokens() const;
  std::byte* sums() const { return sums_.get(); }

  /// Holds the dispatch against the definition of the layout. Returns the experts' outputs, which
  /// are in the handle's memory or the caller's `own`.
  const std::byte* run_experts(const Dispatched& handle, bool own = false);
  /// Holds the sums against FP64.
  void expect_sums(int nodes) const;

 private:
  struct Inputs {
    std::vector<std::int32_t> ids;
    std::vector<float> weights;
    Bytes tokens;
  };

  /// What a dispatch should leave on this rank.
  struct Held {
    std::vector<RowOrigin> origins;
    std::vector<std::int32_t> expert_counts, ids;
    std::vector<float> weights;
  };

  Held held_by_expert() const;
  Held held_by_rank() const;
  /// Whether combine takes a row for this selection of a rank.
  bool has_row(int rank, std::size_t selection) const;
  /// Arbitrary values, different for each selection.
  Bytes output_of(RowOrigin origin) const;

  Communicator& comm_;
  MoeShape shape_;
  std::uint64_t seed_;
  std::vector<Inputs> all_;
  Buffer rows_, ids_, weights_, outputs_, sums_;
};

}  // namespace moebench::test
