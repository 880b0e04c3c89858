#include "comm/shm/moe/row_messages.hpp"

#include <algorithm>

#include "base/cast.hpp"

namespace moebench {

void RowMessages::start(const Side& out, const Side& in, std::size_t row_bytes,
                        std::size_t piece_bytes, int tag) {
  out_ = out;
  row_bytes_ = row_bytes;
  piece_rows_ = std::max<std::size_t>(piece_bytes / row_bytes, 1);
  tag_ = tag;
  sent_.assign(out.messages.size(), {});
  received_.clear();
  requests_.clear();
  oldest_ = 0;
  for (const NodeMessage& message : in.messages) {
    received_.push_back({.first_request = requests_.size()});
    for (std::size_t row = 0; row < message.tokens.size(); row += piece_rows_) {
      const std::size_t rows = std::min(piece_rows_, message.tokens.size() - row);
      check_mpi(
          MPI_Irecv(in.rows + (message.first_row + row) * row_bytes, narrow<int>(rows * row_bytes),
                    MPI_BYTE, message.peer, tag, comm_, &requests_.emplace_back()),
          "MPI_Irecv");
    }
  }
}

void RowMessages::send(std::size_t message, std::size_t rows) {
  const NodeMessage& whole = out_.messages[message];
  for (std::size_t& pieces = sent_[message].pieces;; ++pieces) {
    const std::size_t first = pieces * piece_rows_;
    const std::size_t end = std::min(first + piece_rows_, whole.tokens.size());
    if (first >= end || end > rows) return;
    check_mpi(MPI_Isend(out_.rows + (whole.first_row + first) * row_bytes_,
                        narrow<int>((end - first) * row_bytes_), MPI_BYTE, whole.peer, tag_, comm_,
                        &requests_.emplace_back()),
              "MPI_Isend");
  }
}

void RowMessages::poll() {
  while (oldest_ < requests_.size() && advance(requests_[oldest_])) ++oldest_;
}

void RowMessages::await(std::size_t message, std::size_t rows) {
  Progress& in = received_[message];
  const std::size_t pieces = ceil_div(rows, piece_rows_);
  if (pieces <= in.pieces) return;
  check_mpi(MPI_Waitall(narrow<int>(pieces - in.pieces), &requests_[in.first_request + in.pieces],
                        MPI_STATUSES_IGNORE),
            "MPI_Waitall");
  in.pieces = pieces;
}

void RowMessages::finish() {
  check_mpi(MPI_Waitall(narrow<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE),
            "MPI_Waitall");
}

}  // namespace moebench
