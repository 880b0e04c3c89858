#pragma once

#include <functional>

#include "comm/shm/moe/row_messages.hpp"

namespace moebench {

/// Works through a dispatch or combine in steps, and serves the network between them. A dispatch
/// is send_tokens() and receive_relayed(); a combine is send_relayed() and receive_tokens().
class RowPipeline {
 public:
  /// Makes or uses some of a list's items: this rank's tokens, or what list_relayed() has listed.
  using Work = std::function<void(std::size_t first, std::size_t end)>;
  /// The rows that go with the relay's outgoing and incoming messages.
  struct Rows {
    std::byte* forwarded;
    std::byte* relayed;
    std::size_t row_bytes;
    std::size_t piece_bytes;
  };

  RowPipeline(MPI_Comm comm, const NodeRelay& relay, std::size_t step_rows)
      : relay_(relay), messages_(comm), step_rows_(step_rows) {}

  /// Calls `list` for each relayed row, in steps that take turns between the messages, as their
  /// pieces do on the network.
  void list_relayed(const std::function<void(std::size_t message, std::size_t row)>& list);

  void send_tokens(const Rows& rows, std::size_t tokens, const Work& make);
  void receive_relayed(const Work& use);
  void send_relayed(const Rows& rows, const Work& make);
  void receive_tokens(std::size_t tokens, const Work& use);
  /// Between the two halves, serves the network without waiting.
  void poll() { messages_.poll(); }

 private:
  /// The first rows of a relayed message, and the items of the list, that a step ends with.
  struct Step {
    std::size_t message, rows, items;
  };

  /// How many rows of a message to another node belong to this rank's first `tokens`.
  std::size_t rows_among(std::size_t message, std::size_t tokens) const;

  const NodeRelay& relay_;
  RowMessages messages_;
  std::size_t step_rows_;
  std::vector<Step> steps_;
};

}  // namespace moebench
