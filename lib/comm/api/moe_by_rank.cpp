#include "comm/api/moe_by_rank.hpp"

#include <algorithm>

#include "comm/api/moe_allgather.hpp"

namespace moebench {
namespace {

std::size_t label_bytes(const MoeRoom& room) {
  return label_words(room.shape.topk) * sizeof(std::int32_t);
}

MoeRoom room_for_rows(const Route& route, MoeRoom room) {
  if (room.gathers || !route.info().peer_memory) room.labels.bytes = label_bytes(room);
  room.shape.experts = route.ranks().size();
  room.shape.topk = std::min(room.shape.topk, room.shape.experts);
  room.experts = 1;
  return room;
}

MoeRoom room_for_labels(const Route& route, const MoeRoom& whole) {
  MoeRoom room = room_for_rows(route, whole);
  room.shape.hidden = label_words(whole.shape.topk);
  room.shape.dtype = Dtype::int32;
  return room;
}

class MoeByRank final : public MoeSlot {
 public:
  MoeByRank(Route& route, const MoeRoom& room)
      : device_(route.device()),
        room_(room),
        row_room_(room_for_rows(route, room)),
        label_room_(room_for_labels(route, room)),
        owner_of_(room.shape.experts) {
    const MpiRanks& ranks = route.ranks();
    const std::size_t topk = room.shape.topk;
    const Blocks dealt(room.shape.experts, ranks.size());
    for (std::size_t expert = 0; expert < owner_of_.size(); ++expert)
      owner_of_[expert] = static_cast<std::int32_t>(dealt.owner(expert));
    ones_ = uploaded(std::vector(row_room_.selections(), 1.0F));
    labelling_ = {.topk = topk,
                  .rank = ranks.rank(),
                  .ranks = ranks.size(),
                  .owners = uploaded(owner_of_),
                  .experts = room.shape.experts,
                  .labels = allocate<std::int32_t>(room.tokens * label_words(topk)),
                  .targets = allocate<std::int32_t>(row_room_.selections()),
                  .fanout = row_room_.shape.topk,
                  .expert_counts = allocate<std::int32_t>(room.experts),
                  .own_experts = room.experts};
    if (row_room_.labels.bytes > 0) {
      row_room_.labels.of_tokens = reinterpret_cast<std::byte*>(labelling_.labels);
      row_room_.labels.of_rows = allocate<std::byte>(room.rows * label_bytes(room));
    } else {
      labels_ = route.make_moe(label_room_);
    }
    rows_ = make_moe_by_expert(route, row_room_);
    reading_ = {.labels = reinterpret_cast<std::int32_t*>(labels_ ? labels_->buffers().rows
                                                                  : row_room_.labels.of_rows),
                .row_count = rows_->buffers().expert_counts,
                .most_rows = room.rows,
                .topk = topk,
                .first_expert = static_cast<std::uint32_t>(dealt.first(ranks.rank())),
                .experts = static_cast<std::uint32_t>(room.experts),
                .origins = allocate<std::int32_t>(2 * room.rows),
                .ids = allocate<std::int32_t>(room.rows * topk),
                .weights = allocate<float>(room.rows * topk),
                .expert_counts = labelling_.expert_counts};
  }

  void tune(const MoeSlot& first) override {
    const auto& leader = static_cast<const MoeByRank&>(first);
    rows_->tune(*leader.rows_);
    if (labels_) labels_->tune(*leader.labels_);
  }

  Dispatched buffers() const override {
    Dispatched handle = rows_->buffers();
    handle.origins = reinterpret_cast<RowOrigin*>(reading_.origins);
    handle.expert_counts = reading_.expert_counts;
    handle.row_count = reading_.row_count;
    handle.ids = reading_.ids;
    handle.weights = reading_.weights;
    return handle;
  }

  void start_dispatch(const MoeTokens& tokens, Stream stream, bool split) override {
    // The route refuses too many tokens without reading them.
    labelling_.tokens = tokens.count > room_.tokens ? 0 : tokens.count;
    labelling_.ids = tokens.ids;
    labelling_.weights = tokens.weights;
    device_.write_labels(labelling_, stream);
    // The two slots have the same room and targets, so only the first can throw a refusal.
    if (labels_) {
      labels_->start_dispatch({tokens.count, labelling_.labels, labelling_.targets, ones_}, stream,
                              true);
    }
    observed().start_dispatch({tokens.count, tokens.rows, labelling_.targets, ones_}, stream,
                              split);
  }

  void finish_dispatch(Stream stream) override {
    observed().finish_dispatch(stream);
    if (labels_) labels_->finish_dispatch(stream);
    device_.read_labels(reading_, stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool split) override {
    observed().start_combine(outputs, sums, stream, split);
  }
  void finish_combine(Stream stream) override { observed().finish_combine(stream); }
  void progress() override { observed().progress(); }

  MoeTrace trace(Stream stream) const override {
    MoeTrace trace = rows_->trace(stream);
    if (trace.places.empty()) return trace;
    // The route gives a place to each target, which all selections on that rank share.
    const std::size_t topk = labelling_.topk;
    const std::size_t fanout = labelling_.fanout;
    const auto ids = downloaded(labelling_.ids, labelling_.tokens * topk, stream);
    const auto targets = downloaded(labelling_.targets, labelling_.tokens * fanout, stream);
    std::vector<std::int32_t> places(ids.size(), -1);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] < 0) continue;
      const std::int32_t* first = &targets[i / topk * fanout];
      const std::int32_t* target = std::find(first, first + fanout, owner_of_.at(ids[i]));
      places[i] = trace.places.at(target - targets.data());
    }
    trace.places = std::move(places);
    trace.summed = true;
    return trace;
  }

 private:
  /// The caller may change the observer between any two calls.
  MoeSlot& observed() {
    row_room_.observer = room_.observer;
    return *rows_;
  }

  template <class T>
  T* allocate(std::size_t count) {
    return reinterpret_cast<T*>(memory_.emplace_back(device_.allocate(count * sizeof(T))).get());
  }

  template <class T>
  const T* uploaded(const std::vector<T>& values) {
    T* copy = allocate<T>(values.size());
    device_.copy(copy, values.data(), values.size() * sizeof(T), nullptr);
    device_.wait(nullptr);
    return copy;
  }

  std::vector<std::int32_t> downloaded(const std::int32_t* words, std::size_t count,
                                       Stream stream) const {
    std::vector<std::int32_t> copy(count);
    device_.copy(copy.data(), words, count * sizeof(std::int32_t), stream);
    device_.wait(stream);
    return copy;
  }

  comm::Device& device_;
  const MoeRoom& room_;
  MoeRoom row_room_;
  MoeRoom label_room_;
  std::vector<std::int32_t> owner_of_;
  std::vector<Buffer> memory_;
  const float* ones_ = nullptr;
  Labelling labelling_;
  LabelReading reading_;
  std::unique_ptr<MoeSlot> rows_;
  /// Null if `rows_` carries the labels. It never combines.
  std::unique_ptr<MoeSlot> labels_;
};

}  // namespace

std::unique_ptr<MoeSlot> make_moe_by_rank(Route& route, const MoeRoom& room) {
  return std::make_unique<MoeByRank>(route, room);
}

MemoryNeed moe_by_rank_need(const Route& route, const MoeRoom& room) {
  const MoeRoom rows = room_for_rows(route, room);
  // What a handle shows of a row is as large as its label.
  const std::size_t own =
      (room.tokens + room.rows) * label_bytes(room) +
      (2 * rows.selections() + room.shape.experts + room.experts) * sizeof(std::int32_t);
  return moe_by_expert_need(route, rows) + route.private_need(own) +
         (rows.labels.bytes > 0 ? route.private_need(room.rows * rows.labels.bytes)
                                : route.moe_need(room_for_labels(route, room)));
}

}  // namespace moebench
