#include "comm/api/moe_allgather.hpp"

#include <algorithm>

namespace moebench {
namespace {

/// What the collectives work on, for `padded` tokens a rank.
struct GatherSizes {
  const MoeRoom& room;
  std::size_t padded = std::ranges::max(room.tokens_of);

  std::size_t gathered() const { return padded * room.tokens_of.size(); }
  std::size_t record_bytes() const {
    return 2 * room.shape.topk * sizeof(std::int32_t) + room.labels.bytes;
  }

  Collective records() const { return bytes(record_bytes()); }
  Collective rows() const { return bytes(room.shape.dispatch_row_bytes()); }
  Collective sums() const {
    return {CollOp::reduce_scatter, padded * room.shape.hidden, room.shape.value_dtype()};
  }
  Collective bytes(std::size_t each) const {
    return {CollOp::allgather, padded * each, Dtype::uint8};
  }

  // One allocation has the records, a row for each gathered token, and this rank's padded sums.
  static constexpr std::size_t alignment = 256;
  std::size_t rows_at() const { return round_up(gathered() * record_bytes(), alignment); }
  std::size_t sums_at() const {
    return round_up(rows_at() + gathered() * widest_row_bytes(room.shape), alignment);
  }
  std::size_t end() const { return sums_at() + padded * room.shape.value_row_bytes(); }
};

/// A route whose collectives are not just queued has only one under way, so each slot needs a copy.
bool needs_own_route(const Route& route) { return route.info().collectives != Support::queued; }

MemoryNeed scratch_for_gathering(const Route& route, const MoeRoom& room) {
  return route.forecast(GatherSizes{room}.sums(), route.ranks().size(), false).scratch;
}

class MoeAllgather final : public MoeSlot {
 public:
  MoeAllgather(Route& route, const MoeRoom& room)
      : own_route_(needs_own_route(route) ? route.subset(route.ranks().handle()) : nullptr),
        route_(own_route_ ? *own_route_ : route),
        device_(route.device()),
        room_(room),
        sizes_{room},
        shared_(route_.allocate(sizes_.end())),
        gathered_(shared_.get() + sizes_.rows_at()),
        padded_sums_(shared_.get() + sizes_.sums_at()),
        rows_(allocate<std::byte>(room.rows * room.shape.dispatch_row_bytes())),
        outputs_(room.shape.casts() ? allocate<std::byte>(room.output_bytes(room.rows)) : rows_) {
    const MpiRanks& ranks = route_.ranks();
    const std::size_t selections = sizes_.gathered() * room.shape.topk;
    const std::vector<std::int32_t> rows_of(room.rows_of.begin(), room.rows_of.end());
    auto* limits = allocate<std::int32_t>(rows_of.size());
    device_.copy(limits, rows_of.data(), rows_of.size() * sizeof(std::int32_t), nullptr);
    device_.wait(nullptr);
    picking_ = {.topk = room.shape.topk,
                .label_words = room.labels.bytes / sizeof(std::int32_t),
                .experts = room.shape.experts,
                .rank = ranks.rank(),
                .ranks = ranks.size(),
                .room = limits,
                .own_labels = reinterpret_cast<const std::int32_t*>(room.labels.of_tokens),
                .records = reinterpret_cast<std::int32_t*>(shared_.get()),
                .ids = allocate<std::int32_t>(selections),
                .weights = allocate<float>(selections),
                .counts = allocate<std::int32_t>(room.shape.experts + 1),
                .places = allocate<std::int32_t>(selections),
                .expert_counts = allocate<std::int32_t>(room.experts),
                .origins = room.labels.bytes > 0
                               ? reinterpret_cast<std::int32_t*>(room.labels.of_rows)
                               : allocate<std::int32_t>(2 * room.rows)};
    lists_ = allocate<std::int32_t>(selections + ranks.size());
    device_.start_row_kernels();
    // A first call may allocate, which it must not do in a graph's capture.
    if (assign(sizes_.sums(), gathered_, padded_sums_)) route_.prepare();
  }

  Dispatched buffers() const override {
    return {.rows = rows_,
            .origins = reinterpret_cast<RowOrigin*>(picking_.origins),
            .expert_counts = picking_.expert_counts,
            .outputs = outputs_};
  }

  void start_dispatch(const MoeTokens& tokens, Stream stream, bool split) override {
    // The host knows the counts, so a GPU need not wait for this.
    const std::vector<std::size_t> counts = route_.ranks().all_gather(tokens.count);
    for (int rank = 0; rank < picking_.ranks; ++rank) {
      if (counts[rank] > room_.tokens_of[rank]) uphold(Objection::too_many_tokens, rank);
    }
    picking_.padded = sizes_.padded = std::ranges::max(counts);
    picking_.own_tokens = tokens.count;
    picking_.own_ids = tokens.ids;
    picking_.own_weights = tokens.weights;
    device_.pack_records(picking_, stream);

    const Collective records = sizes_.records();
    const Collective rows = sizes_.rows();
    std::byte* own_rows = gathered_ + picking_.rank * rows.count;
    if (room_.shape.casts()) {
      device_.cast_tokens(own_rows, static_cast<const std::byte*>(tokens.rows), tokens.count,
                          room_.shape, stream);
    } else {
      device_.copy(own_rows, tokens.rows, tokens.count * room_.shape.value_row_bytes(), stream);
    }
    room_.moving(stream);
    route_.group([&] {
      start(records, shared_.get() + picking_.rank * records.count, shared_.get(), stream, false);
      start(rows, own_rows, gathered_, stream, split);
    });
    if (!under_way_) room_.moved(stream);

    device_.unpack_records(picking_, stream);
    device_.sort_selections({picking_.ids, picking_.gathered() * picking_.topk, picking_.experts,
                             picking_.ranks, picking_.counts, picking_.places, lists_},
                            stream);
    try {
      device_.pick_rows(picking_, stream);
    } catch (const Refusal&) {
      await(stream);
      throw;
    }
  }

  void finish_dispatch(Stream stream) override {
    await(stream);
    device_.scatter_rows(rows_, gathered_, places(), room_.shape.dispatch_row_bytes(), stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool split) override {
    device_.sum_rows(gathered_, outputs, places(), picking_.weights, room_.shape, stream);
    // Peers cannot reach the caller's memory on a GPU, and it has no room for padding.
    const bool direct = picking_.own_tokens == picking_.padded &&
                        !(route_.info().on_gpu && route_.info().peer_memory);
    late_sums_ = direct ? nullptr : sums;
    room_.moving(stream);
    start(sizes_.sums(), gathered_, direct ? sums : padded_sums_, stream, split);
    if (!under_way_) room_.moved(stream);
  }

  void finish_combine(Stream stream) override {
    await(stream);
    if (late_sums_ == nullptr) return;
    device_.copy(late_sums_, padded_sums_, picking_.own_tokens * room_.shape.value_row_bytes(),
                 stream);
  }

  void progress() override {
    if (under_way_) route_.progress();
  }

  // The collective's own pattern is unknown. This is the least: a row enters each other node once,
  // and reaches the remaining ranks inside their nodes.
  MoeTrace trace(Stream stream) const override {
    device_.wait(stream);
    const MpiRanks& ranks = route_.ranks();
    return {.local_rows = picking_.padded,
            .node_rows = picking_.padded * (ranks.size() - ranks.nodes()),
            .network_rows = picking_.padded * (ranks.nodes() - 1)};
  }

 private:
  comm::Places places() const { return {picking_.places, picking_.gathered(), picking_.topk}; }

  /// False if there is nothing to do.
  bool assign(const Collective& call, const std::byte* input, std::byte* output) {
    if (call.count > 0) route_.call.assign(call, input, output, route_.info());
    return call.count > 0;
  }

  /// On a GPU the stream itself runs beside the caller, so nothing is left under way.
  void start(const Collective& call, const std::byte* input, std::byte* output, Stream stream,
             bool split) {
    if (!assign(call, input, output)) return;
    under_way_ = split && !route_.info().on_gpu;
    route_.start(stream, under_way_);
    if (!under_way_) route_.finish(stream);
  }

  void await(Stream stream) {
    if (!std::exchange(under_way_, false)) return;
    route_.finish(stream);
    room_.moved(stream);
  }

  template <class T>
  T* allocate(std::size_t count) {
    return reinterpret_cast<T*>(memory_.emplace_back(device_.allocate(count * sizeof(T))).get());
  }

  std::shared_ptr<Route> own_route_;
  Route& route_;
  comm::Device& device_;
  const MoeRoom& room_;
  /// Of the last dispatch.
  GatherSizes sizes_;
  std::vector<Buffer> memory_;
  Buffer shared_;
  /// The gathered tokens, and later this rank's partial sums for them.
  std::byte* gathered_;
  std::byte* padded_sums_;
  std::byte* rows_;
  std::byte* outputs_;
  Picking picking_;
  /// The sort writes these, and nothing reads them.
  std::int32_t* lists_ = nullptr;
  /// The caller's sums, if they are to be copied there.
  std::byte* late_sums_ = nullptr;
  bool under_way_ = false;
};

}  // namespace

std::unique_ptr<MoeSlot> make_moe_allgather(Route& route, const MoeRoom& room) {
  return std::make_unique<MoeAllgather>(route, room);
}

MemoryNeed moe_allgather_need(const Route& route, const MoeRoom& room) {
  const GatherSizes sizes{room};
  const std::size_t words =
      4 * sizes.gathered() * room.shape.topk + room.shape.experts + room.experts + 2 * room.rows;
  return route.need(sizes.end()) +
         route.private_need(room.rows * room.shape.dispatch_row_bytes() +
                            room.output_bytes(room.rows) + words * sizeof(std::int32_t)) +
         (needs_own_route(route) ? scratch_for_gathering(route, room) : MemoryNeed());
}

MemoryNeed moe_allgather_common_need(const Route& route, const MoeRoom& room) {
  return needs_own_route(route) ? MemoryNeed() : scratch_for_gathering(route, room);
}

}  // namespace moebench
