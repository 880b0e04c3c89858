#pragma once

#include <span>
#include <vector>

#include "comm/api/call.hpp"
#include "comm/shm/coll/threaded.hpp"
#include "comm/shm/hierarchy.hpp"
#include "comm/shm/mailboxes.hpp"

namespace moebench {

/// A rank's share of `bytes`, in whole cache lines so that no two ranks write the same one.
Extent slice_of(std::size_t bytes, std::size_t index, std::size_t count);

/// Where a node's members keep their operands. An output is null if the member has none.
struct Operands {
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

/// A large collective whose work the ranks share. At each level a rank answers for one slice of its
/// group's result, and holds that in its output. Reductions go up the levels, and results come
/// down.
class SlicedCollectives {
 public:
  SlicedCollectives(Mailboxes& mailboxes, ThreadPool& threads)
      : mailboxes_(mailboxes), kernels_(threads) {}

  /// Between two barriers. A reduction over several levels needs an output of the whole size on
  /// every member.
  void run(const Call& call, const Operands& operands, std::span<const Level> levels,
           cpu::Stores stores);

 private:
  /// Cuts this rank's slice where its holders in the level's parts change, and at multiples of
  /// `block`. Calls `work` for each piece, with `holders_` set.
  template <class Work>
  void for_each_piece(const Call& call, const Level& level, std::size_t block, const Work& work);
  void reduce(const Call& call, const Operands& operands, std::span<const Level> levels,
              cpu::Stores stores);
  /// Sets `targets_` to the holders' outputs, but for one that is the `source`, and returns the
  /// stores to reach them with.
  cpu::Stores aim_at_holders(const Operands& operands, std::size_t offset, const std::byte* source,
                             cpu::Stores stores);

  Mailboxes& mailboxes_;
  ThreadedKernels kernels_;
  std::vector<int> holders_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> targets_;
};

}  // namespace moebench
