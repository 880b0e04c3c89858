#pragma once

#include <array>

#include "base/units.hpp"
#include "comm/shm/node.hpp"
#include "comm/shm/tuning.hpp"

namespace moebench {

/// How rows move inside a node. All but `pull` write each row straight to its final place. A
/// dispatch is pulled only if every rank's tokens ask for that and fit, and is otherwise pushed.
/// Choices call them "pull", "push", "push-plain" (with memcpy) and "push-streaming" (past the
/// cache). Pulling needs all ranks on one node, and few tokens; see pull.hpp.
enum class MoeMethod : std::size_t { pull, push_prefetched, push_plain, push_streaming };

/// Small pieces overlap best with packing, and large ones take the fewest messages. The first is
/// just below the 64 KiB that Open MPI sends over TCP without a handshake.
inline constexpr std::array<std::size_t, 3> piece_sizes{60 * kib, 240 * kib, 960 * kib};

/// What the slots of a Moe go by, alike on all ranks.
struct MoeChoices {
  /// The MoeMethod for each number of tokens that a rank has.
  SizeTable methods{static_cast<std::size_t>(MoeMethod::push_prefetched)};
  /// Rows cross between nodes in pieces of this size.
  std::size_t piece_bytes = piece_sizes[0];
};

/// Throws std::invalid_argument if the caller fixed a choice of MoE that makes no sense.
void check_moe_choices(const CommOptions& options);
/// Takes the choices from the options or from an earlier Moe, or else times the variants on `slot`,
/// which goes by `choices`. It can pull up to `most_pulled` tokens. Collective.
void choose_for_moe(MoeChoices& choices, MoeSlot& slot, const MoeRoom& room, const ShmNode& node,
                    const CommOptions& options, comm::Device& host, std::size_t most_pulled);
/// What that takes for a while, at most.
std::size_t moe_trial_bytes(const MpiRanks& all, const MoeRoom& room);

}  // namespace moebench
