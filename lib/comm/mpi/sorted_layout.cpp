#include "comm/mpi/sorted_layout.hpp"

#include <algorithm>
#include <numeric>

#include "base/cast.hpp"

namespace moebench {

void RowCounts::add_up(const std::vector<int>& by_expert, std::size_t stride, int extra) {
  counts.resize(by_expert.size() / stride);
  for (const int* first = by_expert.data(); int& count : counts) {
    count = std::accumulate(first, first + stride, extra);
    first += stride;
  }
  offsets.resize(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
}

void all_to_all(const MpiRanks& comm, const void* from, const RowCounts& out, void* to,
                const RowCounts& in, MPI_Datatype row, MPI_Request* request) {
  const auto issue = [&](auto function, auto... rest) {
    check_mpi(function(from, out.counts.data(), out.offsets.data(), row, to, in.counts.data(),
                       in.offsets.data(), row, comm.handle(), rest...),
              "MPI_Alltoallv");
  };
  request != nullptr ? issue(MPI_Ialltoallv, request) : issue(MPI_Alltoallv);
}

SortedLayout::SortedLayout(const MpiRanks& comm, const MoeRoom& room)
    : comm_(comm),
      room_(room),
      stride_(ceil_div(room.shape.experts, comm.size())),
      sent_counts_(stride_ * comm.size()),
      received_counts_(sent_counts_.size()),
      sent_lists_(room.selections() + comm.size()),
      received_lists_(room.rows + comm.size()) {
  const Blocks experts(room.shape.experts, comm.size());
  for (std::size_t expert = 0; expert < room.shape.experts; ++expert) {
    const std::size_t owner = experts.owner(expert);
    bins_.push_back(narrow<int>(owner * stride_ + expert - experts.first(owner)));
    owners_.push_back(narrow<int>(owner));
  }
}

// A counting sort of the selections by expert, which also sorts them by rank.
void SortedLayout::place(std::span<const std::int32_t> ids, std::span<std::int32_t> places) {
  std::fill(sent_counts_.begin(), sent_counts_.end(), 0);
  for (const std::int32_t id : ids) {
    if (id >= 0) ++sent_counts_[bins_[id]];
  }
  sending_.add_up(sent_counts_, stride_);
  cursors_.resize(sent_counts_.size());
  std::exclusive_scan(sent_counts_.begin(), sent_counts_.end(), cursors_.begin(), 0);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    places[i] = ids[i] < 0 ? -1 : cursors_[bins_[ids[i]]]++;
    if (places[i] >= 0) sent_lists_[places[i] + owners_[ids[i]] + 1] = static_cast<std::int32_t>(i);
  }
}

void SortedLayout::exchange_counts(Objection objection) {
  check_mpi(MPI_Alltoall(sent_counts_.data(), narrow<int>(stride_), MPI_INT,
                         received_counts_.data(), narrow<int>(stride_), MPI_INT, comm_.handle()),
            "MPI_Alltoall");
  receiving_.add_up(received_counts_, stride_);
  lists_out_.add_up(sent_counts_, stride_, 1);
  lists_in_.add_up(received_counts_, stride_, 1);
  if (receiving_.total() > room_.rows) {
    if (objection == Objection::none) objection = Objection::too_many_rows;
    received_lists_.resize(std::max(received_lists_.size(), lists_in_.total()));
  }
  for (const int first : lists_out_.offsets) sent_lists_[first] = static_cast<int>(objection);
  all_to_all(comm_, sent_lists_.data(), lists_out_, received_lists_.data(), lists_in_, MPI_INT32_T);
  for (int rank = 0; rank < comm_.size(); ++rank)
    uphold(static_cast<Objection>(received_lists_[lists_in_.offsets[rank]]), rank);
}

// Rows arrive by source and then expert, and must end up by expert and then source.
void SortedLayout::order_by_expert(std::span<std::int32_t> order, std::span<RowOrigin> origins,
                                   std::span<std::int32_t> expert_counts) {
  cursors_ = receiving_.offsets;
  for (std::size_t expert = 0, row = 0; expert < expert_counts.size(); ++expert) {
    const std::size_t first = row;
    for (int source = 0; source < comm_.size(); ++source) {
      for (int i = 0; i < received_counts_[source * stride_ + expert]; ++i) {
        origins[row] = {source, received_lists_[cursors_[source] + source + 1]};
        order[row++] = cursors_[source]++;
      }
    }
    expert_counts[expert] = static_cast<std::int32_t>(row - first);
  }
}

}  // namespace moebench
