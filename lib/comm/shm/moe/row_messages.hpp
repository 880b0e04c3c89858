#pragma once

#include <span>
#include <vector>

#include "comm/api/node_relay.hpp"

namespace moebench {

/// The rows of one dispatch or combine that cross between nodes. Each message travels in pieces,
/// so that the link is busy while later rows are made and earlier ones are used.
class RowMessages {
 public:
  /// The messages of one direction, and the buffer that holds their rows.
  struct Side {
    std::span<const NodeMessage> messages;
    std::byte* rows;
  };

  explicit RowMessages(MPI_Comm comm) : comm_(comm) {}

  /// Gets ready to receive. All ranks give the same sizes. A piece is at least one row.
  void start(const Side& out, const Side& in, std::size_t row_bytes, std::size_t piece_bytes,
             int tag);
  /// Sends the pieces that lie within the first `rows` of an outgoing message, and are not yet
  /// sent.
  void send(std::size_t message, std::size_t rows);
  /// Lets MPI work, since some networks move data only while it is called.
  void poll();
  /// Waits for the first `rows` of an incoming message.
  void await(std::size_t message, std::size_t rows);
  /// Waits for everything. All must have been sent.
  void finish();

 private:
  struct Progress {
    /// The request of an incoming message's first piece.
    std::size_t first_request = 0;
    /// Those sent, or known to have come.
    std::size_t pieces = 0;
  };

  MPI_Comm comm_;
  Side out_{};
  std::size_t row_bytes_ = 0;
  std::size_t piece_rows_ = 1;
  int tag_ = 0;
  std::vector<Progress> sent_;
  std::vector<Progress> received_;
  /// The receives, and then the sends.
  std::vector<MPI_Request> requests_;
  /// Those before this one are complete.
  std::size_t oldest_ = 0;
};

}  // namespace moebench
