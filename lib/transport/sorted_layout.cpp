#include "transport/sorted_layout.hpp"

#include <algorithm>
#include <numeric>

#include "base/cast.hpp"

namespace moebench {

void RowCounts::add_up(const std::vector<int>& by_expert, std::size_t stride) {
  counts.assign(by_expert.size() / stride, 0);
  for (std::size_t i = 0; i < by_expert.size(); ++i) counts[i / stride] += by_expert[i];
  offsets.resize(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
}

void all_to_all(const MpiRanks& comm, const void* from, const RowCounts& out, void* to,
                const RowCounts& in, MPI_Datatype row) {
  check_mpi(MPI_Alltoallv(from, out.counts.data(), out.offsets.data(), row, to, in.counts.data(),
                          in.offsets.data(), row, comm.handle()),
            "MPI_Alltoallv");
}

SortedLayout::SortedLayout(const MpiRanks& comm, const MoeProblem& problem)
    : comm_(comm),
      stride_(ceil_div(problem.shape.experts, comm.size())),
      origins_(narrow<int>(problem.received_rows)),
      expert_counts_(stride_),
      sent_counts_(stride_ * comm.size()),
      received_counts_(sent_counts_.size()),
      places_(problem.selections()),
      sent_selections_(places_.size()),
      staged_selections_(origins_.size()) {
  const Blocks experts(problem.shape.experts, comm.size());
  for (std::size_t expert = 0; expert < problem.shape.experts; ++expert) {
    const std::size_t owner = experts.owner(expert);
    bins_.push_back(narrow<int>(owner * stride_ + expert - experts.first(owner)));
  }
}

// A counting sort of the selections by expert, which also sorts them by rank.
void SortedLayout::place(std::span<const std::int32_t> ids) {
  std::fill(sent_counts_.begin(), sent_counts_.end(), 0);
  for (const std::int32_t id : ids) {
    if (id >= 0) ++sent_counts_[bins_[id]];
  }
  sending_.add_up(sent_counts_, stride_);
  cursors_.resize(sent_counts_.size());
  std::exclusive_scan(sent_counts_.begin(), sent_counts_.end(), cursors_.begin(), 0);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    places_[i] = ids[i] < 0 ? -1 : cursors_[bins_[ids[i]]]++;
    if (places_[i] >= 0) sent_selections_[places_[i]] = static_cast<std::int32_t>(i);
  }
}

void SortedLayout::exchange_counts() {
  check_mpi(MPI_Alltoall(sent_counts_.data(), narrow<int>(stride_), MPI_INT,
                         received_counts_.data(), narrow<int>(stride_), MPI_INT, comm_.handle()),
            "MPI_Alltoall");
  receiving_.add_up(received_counts_, stride_);
  require_room(receiving_.total(), origins_.size());
}

// Rows arrive by source and then expert, and must end up by expert and then source.
void SortedLayout::order_by_expert() {
  all_to_all(comm_, sent_selections_.data(), sending_, staged_selections_.data(), receiving_,
             MPI_INT32_T);
  order_.clear();
  cursors_ = receiving_.offsets;
  for (std::size_t expert = 0; expert < stride_; ++expert) {
    const std::size_t first = order_.size();
    for (int source = 0; source < comm_.size(); ++source) {
      for (int i = 0; i < received_counts_[source * stride_ + expert]; ++i) {
        origins_[order_.size()] = {source, staged_selections_[cursors_[source]]};
        order_.push_back(cursors_[source]++);
      }
    }
    expert_counts_[expert] = static_cast<std::int32_t>(order_.size() - first);
  }
}

RouteRows SortedLayout::route_rows() const {
  RouteRows rows;
  for (int peer = 0; peer < comm_.size(); ++peer) {
    const bool near = comm_.node_of()[peer] == comm_.node();
    (peer == comm_.rank() ? rows.local : near ? rows.node : rows.network) += sending_.counts[peer];
  }
  return rows;
}

}  // namespace moebench
