#pragma once

#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/device.hpp"
#include "comm/api/moe_slot.hpp"

namespace moebench {

/// The row counts and offsets of one side of an all-to-all.
struct RowCounts {
  std::vector<int> counts;
  std::vector<int> offsets;

  /// From `stride` counts of experts for each rank, times `scale`, and `extra` rows for each.
  void add_up(const std::vector<int>& by_expert, std::size_t stride, int scale = 1, int extra = 0);
  std::size_t total() const { return offsets.back() + counts.back(); }
};

/// A variable all-to-all.
struct RowTransfer {
  const std::byte* from;
  const RowCounts& out;
  std::byte* to;
  const RowCounts& in;
  const BytesType& row;
};

/// By MPI_Alltoallv. With a request it only starts.
void all_to_all(const MpiRanks& comm, const RowTransfer& transfer, MPI_Request* request = nullptr);

/// The bookkeeping of the baseline, which sends a row for each selection, sorted by expert. The
/// device sorts, and the host sees only counts. A dispatch makes the first three calls in order.
/// If the room has labels, the lists hold those, and the rows arrive in their final order.
class SortedLayout {
 public:
  SortedLayout(const MpiRanks& comm, comm::Device& device, const MoeRoom& room, bool on_gpu);

  /// Gives places() and sending(), which are empty if this rank objects. It waits for the stream.
  void place(const MoeTokens& tokens, Stream stream);
  /// Gives receiving(). Collective, and throws Refusal if any rank objects. A GPU's lists are left
  /// for the caller to send, by lists().
  void exchange_counts();
  /// Gives order(), origins() and expert_counts(), once the lists have arrived.
  void order_by_expert(Stream stream);

  const RowCounts& sending() const { return sending_; }
  const RowCounts& receiving() const { return receiving_; }
  bool labelled() const { return room_.labels.bytes > 0; }
  RowTransfer lists() const {
    if (!labelled()) return lists_in_words();
    return {sent_labels_.get(), sending_, room_.labels.of_rows, receiving_, entry_};
  }

  // These are in the device's memory.
  /// Each selection's row among those sent, or -1.
  comm::Places places() const { return {words(places_.get()), tokens_, room_.shape.topk}; }
  /// Each final row's place among those received.
  comm::Places order() const { return {words(order_.get()), receiving_.total()}; }
  const RowOrigin* origins() const { return reinterpret_cast<RowOrigin*>(origins_.get()); }
  const std::int32_t* expert_counts() const { return expert_counts_.device(); }

 private:
  static std::int32_t* words(std::byte* memory) { return reinterpret_cast<std::int32_t*>(memory); }
  RowTransfer lists_in_words() const {
    return {sent_lists_.get(), lists_out_, received_lists_.get(), lists_in_, word_};
  }
  void send_objections_in_lists();
  void send_objections_alone();

  const MpiRanks& comm_;
  comm::Device& device_;
  const MoeRoom& room_;
  bool on_gpu_;
  /// Counts are exchanged in equal blocks, padded to the most experts on a rank.
  std::size_t stride_;
  BytesType word_{sizeof(std::int32_t)};
  /// What a list has for each row.
  BytesType entry_{labelled() ? room_.labels.bytes : word_.bytes()};

  std::size_t tokens_ = 0;
  Objection objection_ = Objection::none;
  std::vector<int> sent_counts_;
  std::vector<int> received_counts_;
  std::vector<int> cursors_;
  RowCounts sending_;
  RowCounts receiving_;
  RowCounts lists_out_;
  RowCounts lists_in_;

  comm::Mirror<std::int32_t> counts_{device_, room_.shape.experts + 1};
  comm::Mirror<RowRun> runs_{device_, room_.experts * comm_.size() + 1};
  comm::Mirror<std::int32_t> expert_counts_{device_, room_.experts};
  Buffer places_ = device_.allocate(room_.selections() * word_.bytes());
  Buffer order_ = device_.allocate(room_.rows * word_.bytes());
  Buffer origins_ = device_.allocate(room_.rows * sizeof(RowOrigin));
  Buffer sent_labels_ = device_.allocate(room_.selections() * room_.labels.bytes);
  Buffer sent_lists_ =
      device_.allocate(room_.selections() * entry_.bytes() + comm_.size() * word_.bytes());
  comm::Scratch received_lists_{device_};
};

}  // namespace moebench
