#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/moe_slot.hpp"

namespace moebench {

/// Tokens that one rank sends into another node, each once, however many experts it has there.
struct NodeMessage {
  /// The gateway for the sender, and the sender for the gateway.
  int peer = 0;
  /// Its place among the rank's forwarded or relayed rows.
  std::size_t first_row = 0;
  /// Each token's number at its origin.
  std::span<const std::int32_t> tokens;
  /// Top-k of each for every token. Experts on other nodes are -1.
  std::span<const std::int32_t> ids;
  std::span<const float> weights;
};

/// Works out which tokens cross to which node and tells the gateways there. It moves no rows, so
/// it serves any kind of memory.
class NodeRelay {
 public:
  NodeRelay(const MpiRanks& comm, const MoeRoom& room);

  /// The most (token, other node) pairs that `rank` sends, and that it relays for others.
  static std::size_t most_forwarded(const MpiRanks& comm, const MoeRoom& room, int rank);
  static std::size_t most_relayed(const MpiRanks& comm, const MoeRoom& room, int rank);
  /// The most is far more than an even routing gives, so their buffer starts at this and grows.
  static std::size_t usual_relayed(const MpiRanks& comm, const MoeRoom& room, int rank) {
    return std::min(most_relayed(comm, room, rank), room.rows_of[rank]);
  }
  /// Of this rank's manifests, and of its rows.
  static std::size_t manifest_bytes(const MpiRanks& comm, const MoeRoom& room);
  static std::size_t row_bytes(const MpiRanks& comm, const MoeRoom& room);

  /// Collective, and throws Refusal if any rank objects. Ids and weights are this rank's, in host
  /// memory, and empty if it objects.
  void exchange(std::span<const std::int32_t> ids, std::span<const float> weights,
                Objection objection);
  /// Of the last exchange.
  std::size_t relayed_rows() const { return relayed_rows_; }

  std::span<const NodeMessage> outgoing() const { return outgoing_; }
  std::span<const NodeMessage> incoming() const { return incoming_; }
  /// The forwarded rows that hold a token, one for each other node that it goes to.
  std::span<const std::int32_t> rows_of(std::size_t token) const {
    if (outgoing_.empty()) return {};
    return std::span(token_rows_)
        .subspan(token_starts_[token], token_starts_[token + 1] - token_starts_[token]);
  }
  /// Adds the rows that crossed, whose partial sums have come back to `forwarded`.
  void add_to(MoeTrace& trace, const std::byte* forwarded) const;

 private:
  void list_tokens(std::span<const std::int32_t> ids);
  void write_manifests(std::span<const std::int32_t> ids, std::span<const float> weights);
  void view(NodeMessage& message, const std::byte* manifest, std::size_t count) const;

  const MpiRanks& comm_;
  const MoeRoom& room_;
  std::size_t tokens_ = 0;
  std::size_t relayed_rows_ = 0;
  /// A manifest is its tokens, then their ids, then their weights.
  std::size_t entry_bytes_;
  /// The outgoing message that reaches each expert, or -1 on this node.
  std::vector<int> message_of_;
  std::vector<NodeMessage> outgoing_;
  std::vector<NodeMessage> incoming_;
  std::vector<std::vector<std::int32_t>> listed_;
  std::vector<std::size_t> token_starts_;
  std::vector<std::int32_t> token_rows_;
  std::vector<std::byte> sent_;
  std::vector<std::byte> received_;
  /// For each rank, its rows, and above them its objection.
  std::vector<std::uint64_t> totals_;
  std::vector<int> owner_of_;
  std::vector<MPI_Request> requests_;
  std::vector<MPI_Status> statuses_;
};

}  // namespace moebench
