#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "transport/moe_exchange.hpp"

namespace moebench {

/// Tokens that one rank sends into another node, each once, however many experts it has there.
struct Parcel {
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
  NodeRelay(const MpiRanks& comm, const MoeProblem& problem);
  static std::size_t bytes_for(const MpiRanks& comm, const MoeProblem& problem);

  /// Collective. Ids and weights are this rank's, in host memory.
  void exchange(std::span<const std::int32_t> ids, std::span<const float> weights);

  std::span<const Parcel> outgoing() const { return outgoing_; }
  std::span<const Parcel> incoming() const { return incoming_; }
  /// The forwarded rows that hold a token, one for each other node that it goes to.
  std::span<const std::int32_t> rows_of(std::size_t token) const {
    if (outgoing_.empty()) return {};
    return std::span(token_rows_)
        .subspan(token_starts_[token], token_starts_[token + 1] - token_starts_[token]);
  }
  /// For each of this rank's selections, the forwarded row that carries it, or -1.
  std::vector<std::int32_t> selection_rows() const;

 private:
  void list_tokens(std::span<const std::int32_t> ids);
  void write_manifests(std::span<const std::int32_t> ids, std::span<const float> weights);
  void view(Parcel& parcel, const std::byte* manifest, std::size_t count) const;

  const MpiRanks& comm_;
  MoeProblem problem_;
  /// A manifest is its tokens, then their ids, then their weights.
  std::size_t entry_bytes_;
  /// The outgoing parcel that reaches each expert, or -1 on this node.
  std::vector<int> parcel_of_;
  std::vector<Parcel> outgoing_;
  std::vector<Parcel> incoming_;
  std::vector<std::vector<std::int32_t>> listed_;
  std::vector<std::size_t> token_starts_;
  std::vector<std::int32_t> token_rows_;
  std::vector<std::byte> sent_;
  std::vector<std::byte> received_;
  std::vector<MPI_Request> requests_;
  std::vector<MPI_Status> statuses_;
};

}  // namespace moebench
