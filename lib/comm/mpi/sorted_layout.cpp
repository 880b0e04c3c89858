#include "comm/mpi/sorted_layout.hpp"

#include <algorithm>
#include <numeric>

#include "base/cast.hpp"

namespace moebench {

void RowCounts::add_up(const std::vector<int>& by_expert, std::size_t stride, int scale,
                       int extra) {
  counts.resize(by_expert.size() / stride);
  for (const int* first = by_expert.data(); int& count : counts) {
    count = std::accumulate(first, first + stride, 0) * scale + extra;
    first += stride;
  }
  offsets.resize(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), offsets.begin(), 0);
}

void all_to_all(const MpiRanks& comm, const RowTransfer& transfer, MPI_Request* request) {
  const auto issue = [&](auto function, auto... rest) {
    const auto& [from, out, to, in, row] = transfer;
    check_mpi(function(from, out.counts.data(), out.offsets.data(), row.handle(), to,
                       in.counts.data(), in.offsets.data(), row.handle(), comm.handle(), rest...),
              "MPI_Alltoallv");
  };
  request != nullptr ? issue(MPI_Ialltoallv, request) : issue(MPI_Alltoallv);
}

SortedLayout::SortedLayout(const MpiRanks& comm, comm::Device& device, const MoeRoom& room,
                           bool on_gpu)
    : comm_(comm),
      device_(device),
      room_(room),
      on_gpu_(on_gpu),
      stride_(ceil_div(room.shape.experts, comm.size())),
      sent_counts_(stride_ * comm.size()),
      received_counts_(sent_counts_.size()) {
  received_lists_.reserve(room.rows * entry_.bytes() + comm.size() * word_.bytes());
}

void SortedLayout::place(const MoeTokens& tokens, Stream stream) {
  const std::size_t experts = room_.shape.experts;
  objection_ = inspect(room_, tokens.count, {});
  tokens_ = objection_ == Objection::none ? tokens.count : 0;
  device_.sort_selections({tokens.ids, tokens_ * room_.shape.topk, experts, comm_.size(),
                           counts_.device(), words(places_.get()), words(sent_lists_.get())},
                          stream);
  const auto counts = counts_.fetch(counts_.device(), experts + 1, stream);
  device_.wait(stream);
  if (counts.back() == 0) {
    const Blocks dealt(experts, comm_.size());
    for (int rank = 0; rank < comm_.size(); ++rank)
      std::copy_n(&counts[dealt.first(rank)], dealt.size(rank), &sent_counts_[rank * stride_]);
  } else {
    objection_ = Objection::unknown_expert;
    tokens_ = 0;
    std::ranges::fill(sent_counts_, 0);
  }
  sending_.add_up(sent_counts_, stride_);
  if (!labelled()) return;
  device_.scatter_rows(sent_labels_.get(), room_.labels.of_tokens, places(), entry_.bytes(),
                       stream);
}

void SortedLayout::exchange_counts() {
  check_mpi(MPI_Alltoall(sent_counts_.data(), narrow<int>(stride_), MPI_INT,
                         received_counts_.data(), narrow<int>(stride_), MPI_INT, comm_.handle()),
            "MPI_Alltoall");
  receiving_.add_up(received_counts_, stride_);
  const int entry_words = narrow<int>(entry_.bytes() / word_.bytes());
  lists_out_.add_up(sent_counts_, stride_, entry_words, 1);
  lists_in_.add_up(received_counts_, stride_, entry_words, 1);
  if (objection_ == Objection::none && receiving_.total() > room_.rows)
    objection_ = Objection::too_many_rows;
  on_gpu_ ? send_objections_alone() : send_objections_in_lists();
}

// The first word of a list carries the objection, which so needs no message of its own.
void SortedLayout::send_objections_in_lists() {
  const std::int32_t* received = words(received_lists_.reserve(lists_in_.total() * word_.bytes()));
  for (const int first : lists_out_.offsets)
    words(sent_lists_.get())[first] = static_cast<int>(objection_);
  const std::size_t label_bytes = room_.labels.bytes;
  for (int rank = 0; labelled() && rank < comm_.size(); ++rank) {
    device_.copy(words(sent_lists_.get()) + lists_out_.offsets[rank] + 1,
                 sent_labels_.get() + sending_.offsets[rank] * label_bytes,
                 sending_.counts[rank] * label_bytes, nullptr);
  }
  all_to_all(comm_, lists_in_words());
  for (int rank = 0; rank < comm_.size(); ++rank)
    uphold(static_cast<Objection>(received[lists_in_.offsets[rank]]), rank);
  for (int rank = 0; labelled() && rank < comm_.size(); ++rank) {
    device_.copy(room_.labels.of_rows + receiving_.offsets[rank] * label_bytes,
                 received + lists_in_.offsets[rank] + 1, receiving_.counts[rank] * label_bytes,
                 nullptr);
  }
}

// The host never sees a GPU's lists. This passes while the GPU permutes the tokens.
void SortedLayout::send_objections_alone() {
  constexpr int kinds = 4;
  int first = (objection_ == Objection::none ? comm_.size() : comm_.rank()) * kinds +
              static_cast<int>(objection_);
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm_.handle()),
            "MPI_Allreduce");
  uphold(static_cast<Objection>(first % kinds), first / kinds);
  // Without their first words, ranks that exchange no rows exchange no lists.
  for (RowCounts* side : {&lists_out_, &lists_in_}) {
    for (int& count : side->counts) --count;
    for (int& offset : side->offsets) ++offset;
  }
}

void SortedLayout::order_by_expert(Stream stream) {
  if (labelled()) {
    expert_counts_.host()[0] = static_cast<std::int32_t>(receiving_.total());
    return expert_counts_.push(1, stream);
  }
  cursors_ = receiving_.offsets;
  RowRun* run = runs_.host().data();
  std::int32_t row = 0;
  for (std::size_t expert = 0; expert < room_.experts; ++expert) {
    const std::int32_t first = row;
    for (int source = 0; source < comm_.size(); ++source) {
      const int count = received_counts_[source * stride_ + expert];
      *run++ = {row, cursors_[source]};
      row += count;
      cursors_[source] += count;
    }
    expert_counts_.host()[expert] = row - first;
  }
  *run = {row, 0};
  const std::size_t runs = room_.experts * comm_.size();
  runs_.push(runs + 1, stream);
  expert_counts_.push(room_.experts, stream);
  device_.order_rows({runs_.device(), runs, comm_.size(), receiving_.total(),
                      words(received_lists_.get()), words(order_.get()), words(origins_.get())},
                     stream);
}

}  // namespace moebench
