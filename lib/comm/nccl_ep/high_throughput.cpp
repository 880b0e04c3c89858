#include "base/cast.hpp"
#include "base/error.hpp"
#include "base/units.hpp"
#include "comm/nccl_ep/slot.hpp"

namespace moebench {
namespace {

/// NCCL EP's flat layout has the rows in our order. It tells no origins, and packs a row's experts
/// to the front, in the order of their ids.
class HighThroughputMoe final : public NcclEpSlot {
 public:
  using NcclEpSlot::NcclEpSlot;

  static MemoryNeed need(const Route& route, const MoeRoom& room) {
    const MoeShape& shape = room.shape;
    const MpiRanks& ranks = route.ranks();
    const std::size_t tokens = ep_tokens(room);
    const std::size_t rows = most_rows(room);
    // Rows are staged each way, with a weight for every expert, and again for each other node.
    const std::size_t staged = 2 * tokens * ranks.size() + rows + 4 * tokens * ranks.nodes();
    const std::size_t group =
        staged * (shape.value_row_bytes() + shape.experts * sizeof(float)) + 32 * mib;
    const std::size_t cast = shape.casts() ? room.tokens : 0;
    return route.private_need(group / room.handles + (rows + cast) * shape.dispatch_row_bytes() +
                              room.output_bytes(room.rows) +
                              rows * (sizeof(RowOrigin) + shape.topk * 5 * sizeof(std::int32_t)));
  }

  Dispatched buffers() const override {
    return {.rows = rows_.get(),
            .origins = reinterpret_cast<RowOrigin*>(origins_.get()),
            .expert_counts = reinterpret_cast<std::int32_t*>(expert_counts_.get()),
            .outputs = shape_.casts() ? outputs_.get() : rows_.get(),
            .row_count = reinterpret_cast<std::int32_t*>(row_count_.get()),
            .ids = reinterpret_cast<std::int32_t*>(ids_.get()),
            .weights = reinterpret_cast<float*>(weights_.get())};
  }

 private:
  void dispatch() override {
    EpTensor counts(expert_counts_.get(), ncclInt32, {room_.experts});
    EpTensor total(row_count_.get(), ncclInt32, {1});
    ncclEpLayoutInfo_t counters = NCCL_EP_LAYOUT_INFO_INIT;
    counters.expert_counters = counts.get();
    counters.recv_total_counter = total.get();
    call_update(&counters);

    // This mode does not cast, but copies bytes. A cast row goes whole, as if it were BF16.
    const void* rows = tokens_.rows;
    if (shape_.casts()) {
      device_.cast_tokens(cast_.get(), static_cast<const std::byte*>(rows), tokens_.count, shape_,
                          stream_);
      rows = cast_.get();
    }
    const std::size_t width = shape_.dispatch_row_bytes() / size_of(shape_.value_dtype());
    EpTensor sent(rows, nccl_ep_type(shape_), {tokens_.count, width});
    EpTensor sent_weights(tokens_.weights, ncclFloat32, {tokens_.count, shape_.topk});
    EpTensor received(rows_.get(), nccl_ep_type(shape_), {most_rows_, width});
    EpTensor ids(packed_ids_.get(), ncclInt64, {most_rows_, shape_.topk});
    EpTensor weights(packed_weights_.get(), ncclFloat32, {most_rows_, shape_.topk});
    ncclEpDispatchInputs_t in = NCCL_EP_DISPATCH_INPUTS_INIT;
    in.tokens = sent.get();
    in.topk_weights = sent_weights.get();
    ncclEpDispatchOutputs_t out = NCCL_EP_DISPATCH_OUTPUTS_INIT;
    out.tokens = received.get();
    out.topk_idx = ids.get();
    out.topk_weights = weights.get();
    ncclEpLayoutInfo_t numbering = NCCL_EP_LAYOUT_INFO_INIT;
    numbering.recv_topk_idx_kind = NCCL_EP_EXPERT_ID_GLOBAL;
    call_dispatch(in, out, numbering, NCCL_EP_DISP_QUANT_NONE);
  }

  // The sources say in which slot each expert was. The ids and weights are those that arrived.
  void show_rows() override {
    const std::size_t topk = shape_.topk;
    std::vector<RowOrigin> origins;
    std::vector<std::int32_t> asked;
    for (const std::vector<Selection>& from_rank : exchange_selections()) {
      std::size_t last_token = SIZE_MAX;
      for (const auto& [origin, id] : from_rank) {
        if (std::exchange(last_token, origin.selection / topk) != origin.selection / topk) {
          origins.push_back(origin);
          asked.resize(asked.size() + topk, -1);
        }
        std::span(asked).last(topk)[origin.selection % topk] = id;
      }
    }
    const auto packed_ids = download<std::int64_t>(packed_ids_.get(), asked.size());
    const auto packed_weights = download<float>(packed_weights_.get(), asked.size());
    std::vector<std::int32_t> ids(asked.size(), -1);
    std::vector<float> weights(asked.size());
    for (std::size_t i = 0; i < asked.size(); ++i) {
      if (packed_ids[i] < 0) continue;
      const auto row = std::span(asked).subspan(i - i % topk, topk);
      const auto slot = std::ranges::find(row, packed_ids[i]);
      if (slot == row.end()) {
        throw RunError("NCCL EP gives row {} the expert {}, which its token did not select",
                       i / topk, packed_ids[i]);
      }
      ids[&*slot - asked.data()] = *slot;
      weights[&*slot - asked.data()] = packed_weights[i];
    }
    upload(origins_, origins);
    upload(ids_, ids);
    upload(weights_, weights);
    held_rows_ = origins.size();
  }

  void take_outputs(const std::byte* outputs) override { given_outputs_ = outputs; }

  // It stages as many rows as it is told of, so the unused ones would cost time.
  void combine(std::byte* sums) override {
    EpTensor rows(given_outputs_, nccl_ep_type(shape_), {held_rows_, shape_.hidden});
    call_combine(rows.get(), nullptr, sums);
  }

  struct Selection {
    RowOrigin origin;
    std::int32_t id;
  };

  /// NCCL EP takes one number for all ranks, from one rank's tokens up to those of all.
  static std::size_t most_rows(const MoeRoom& room) {
    return std::clamp(std::ranges::max(room.rows_of), ep_tokens(room),
                      room.rows_of.size() * ep_tokens(room));
  }

  ncclEpGroupConfig_t group_config() const override {
    ncclEpGroupConfig_t config = NCCL_EP_GROUP_CONFIG_INIT;
    config.algorithm = NCCL_EP_ALGO_HIGH_THROUGHPUT;
    config.max_recv_tokens_per_rank = narrow<unsigned>(most_rows_);
    return config;
  }

  /// Those of this rank's experts, by source.
  std::vector<std::vector<Selection>> exchange_selections() const {
    const auto ids = download<std::int32_t>(tokens_.ids, tokens_.count * shape_.topk);
    std::vector<std::vector<Selection>> to_rank(ranks_.size());
    for (std::int32_t i = 0; i < std::ssize(ids); ++i) {
      if (ids[i] >= 0) to_rank[ids[i] / room_.experts].push_back({{ranks_.rank(), i}, ids[i]});
    }
    return ranks_.exchange(to_rank);
  }

  std::size_t most_rows_ = most_rows(room_);
  std::size_t held_rows_ = 0;
  const std::byte* given_outputs_ = nullptr;
  Buffer cast_ = device_.allocate(shape_.casts() ? room_.tokens * shape_.dispatch_row_bytes() : 0);
  Buffer rows_ = device_.allocate(most_rows_ * shape_.dispatch_row_bytes());
  Buffer outputs_ = device_.allocate(room_.output_bytes(room_.rows));
  Buffer row_count_ = device_.allocate(sizeof(std::int32_t));
  Buffer packed_ids_ = device_.allocate(most_rows_ * shape_.topk * sizeof(std::int64_t));
  Buffer packed_weights_ = device_.allocate(most_rows_ * shape_.topk * sizeof(float));
  Buffer ids_ = device_.allocate(room_.rows * shape_.topk * sizeof(std::int32_t));
  Buffer weights_ = device_.allocate(room_.rows * shape_.topk * sizeof(float));
};

}  // namespace

std::unique_ptr<MoeSlot> make_high_throughput_moe(const Route& route, const MoeRoom& room) {
  return std::make_unique<HighThroughputMoe>(route, room);
}

MemoryNeed high_throughput_need(const Route& route, const MoeRoom& room) {
  return HighThroughputMoe::need(route, room);
}

}  // namespace moebench
