#include "base/error.hpp"
#include "base/units.hpp"
#include "comm/nccl_ep/slot.hpp"

namespace moebench {
namespace {

/// An FP8 row's codes take this many times the bytes of its scales.
constexpr std::size_t codes_per_scales = fp8_block / sizeof(float);

/// NCCL EP leaves each expert's rows in a zone of their own, in the order in which they arrive.
class LowLatencyMoe final : public NcclEpSlot {
 public:
  using NcclEpSlot::NcclEpSlot;

  static MemoryNeed need(const Route& route, const MoeRoom& room) {
    const MoeShape& shape = room.shape;
    const std::size_t tokens = ep_tokens(room);
    const std::size_t zones = shape.experts * tokens * shape.value_row_bytes();
    // Two banks of messages, which add 1/64 to a row, and a workspace.
    const std::size_t group =
        2 * (zones + shape.topk * tokens * shape.value_row_bytes()) * 65 / 64 + 32 * mib;
    const std::size_t words = route.ranks().size() * (1 + tokens * (shape.topk + 1)) +
                              room.rows * (3 + (shape.casts() ? codes_per_scales + 1 : 0));
    return route.private_need(group / room.handles + zones +
                              room.rows * shape.dispatch_row_bytes() +
                              room.output_bytes(room.rows) + words * sizeof(std::int32_t));
  }

  Dispatched buffers() const override {
    return {.rows = rows_.get(),
            .origins = reinterpret_cast<RowOrigin*>(origins_.get()),
            .expert_counts = reinterpret_cast<std::int32_t*>(expert_counts_.get()),
            .outputs = shape_.casts() ? outputs_.get() : rows_.get()};
  }

 private:
  void dispatch() override {
    call_update(nullptr);
    const ncclDataType_t type = nccl_ep_type(shape_);
    EpTensor sent(tokens_.rows, type, {tokens_.count, shape_.hidden});
    EpTensor received(zones_.get(), shape_.casts() ? ncclFloat8e4m3 : type,
                      {room_.experts, zone_rows_, shape_.hidden});
    EpTensor scales(zones_.get() + all_rows() * shape_.hidden, ncclFloat32,
                    {room_.experts, zone_rows_, shape_.hidden / fp8_block});
    EpTensor counts(expert_counts_.get(), ncclInt32, {room_.experts});
    ncclEpDispatchInputs_t in = NCCL_EP_DISPATCH_INPUTS_INIT;
    in.tokens = sent.get();
    ncclEpDispatchOutputs_t out = NCCL_EP_DISPATCH_OUTPUTS_INIT;
    out.tokens = received.get();
    ncclEpLayoutInfo_t counters = NCCL_EP_LAYOUT_INFO_INIT;
    counters.expert_counters = counts.get();
    if (shape_.casts()) out.scales = scales.get();
    call_dispatch(in, out, counters,
                  shape_.casts() ? NCCL_EP_DISP_QUANT_DS_FP8E3M4 : NCCL_EP_DISP_QUANT_NONE);
  }

  void show_rows() override {
    std::vector<std::int32_t> places;
    std::vector<RowOrigin> origins;
    for (const Arrival& row : arrivals()) {
      places.push_back(row.place);
      origins.push_back(row.origin);
    }
    upload(places_, places);
    upload(origins_, origins);
    row_count_ = places.size();
    if (shape_.casts()) return gather_codes_and_scales(places);
    device_.gather_rows(rows_.get(), zones_.get(), row_places(), shape_.value_row_bytes(), stream_);
  }

  void take_outputs(const std::byte* outputs) override {
    device_.scatter_rows(zones_.get(), outputs, row_places(), shape_.value_row_bytes(), stream_);
  }

  void combine(std::byte* sums) override {
    EpTensor outputs(zones_.get(), nccl_ep_type(shape_),
                     {room_.experts, zone_rows_, shape_.hidden});
    EpTensor weights(tokens_.weights, ncclFloat32, {tokens_.count, shape_.topk});
    call_combine(outputs.get(), weights.get(), sums);
  }

  struct Arrival {
    /// Among the rows of all zones.
    std::int32_t place;
    RowOrigin origin;
  };

  ncclEpGroupConfig_t group_config() const override {
    ncclEpGroupConfig_t config = NCCL_EP_GROUP_CONFIG_INIT;
    config.algorithm = NCCL_EP_ALGO_LOW_LATENCY;
    return config;
  }

  std::size_t all_rows() const { return room_.experts * zone_rows_; }
  comm::Places row_places() const {
    return {reinterpret_cast<std::int32_t*>(places_.get()), row_count_};
  }

  /// In our order. No call tells where a row came from, so this reads the table that NCCL EP keeps
  /// for its combine at the start of the handle's memory: how many tokens each rank sent, and for
  /// each of them its number and then the place of each selection, or -1.
  std::vector<Arrival> arrivals() const {
    const auto topk = static_cast<std::int32_t>(shape_.topk);
    const std::size_t entry_words = shape_.topk + 1;
    const auto table =
        download<std::int32_t>(handle_memory_.get(), ranks_.size() + zone_rows_ * entry_words);
    std::vector<Arrival> rows;
    for (int source = 0; source < ranks_.size(); ++source) {
      std::size_t entry = ranks_.size() + source * ep_tokens(room_) * entry_words;
      for (std::int32_t i = 0; i < table[source]; ++i, entry += entry_words) {
        for (std::int32_t slot = 0; slot < topk; ++slot) {
          const std::int32_t place = table.at(entry + 1 + slot);
          if (place < 0) continue;
          if (rows.size() == room_.rows || std::cmp_greater_equal(place, all_rows()))
            throw RunError("NCCL EP reports a row from rank {} that has no room", source);
          rows.push_back({place, {source, table[entry] * topk + slot}});
        }
      }
    }
    std::ranges::sort(rows, {}, [this](const Arrival& row) {
      return std::tuple(row.place / zone_rows_, row.origin.rank, row.origin.selection);
    });
    return rows;
  }

  /// All scales lie behind all codes, so a row is gathered in pieces of the size of its scales.
  void gather_codes_and_scales(std::span<const std::int32_t> places) {
    std::vector<std::int32_t> pieces;
    for (const std::size_t place : places) {
      for (std::size_t i = 0; i < codes_per_scales; ++i)
        pieces.push_back(static_cast<std::int32_t>(place * codes_per_scales + i));
      pieces.push_back(static_cast<std::int32_t>(all_rows() * codes_per_scales + place));
    }
    upload(pieces_, pieces);
    device_.gather_rows(rows_.get(), zones_.get(),
                        {reinterpret_cast<std::int32_t*>(pieces_.get()), pieces.size()},
                        shape_.hidden / codes_per_scales, stream_);
  }

  std::size_t zone_rows_ = ranks_.size() * ep_tokens(room_);
  std::size_t row_count_ = 0;
  /// In NCCL EP's order: first the dispatched rows, and then the experts' outputs.
  Buffer zones_ = device_.allocate(all_rows() * shape_.value_row_bytes());
  Buffer rows_ = device_.allocate(room_.rows * shape_.dispatch_row_bytes());
  Buffer outputs_ = device_.allocate(room_.output_bytes(room_.rows));
  Buffer places_ = device_.allocate(room_.rows * sizeof(std::int32_t));
  Buffer pieces_ = device_.allocate(
      shape_.casts() ? room_.rows * (codes_per_scales + 1) * sizeof(std::int32_t) : 0);
};

}  // namespace

std::unique_ptr<MoeSlot> make_low_latency_moe(const Route& route, const MoeRoom& room) {
  return std::make_unique<LowLatencyMoe>(route, room);
}

MemoryNeed low_latency_need(const Route& route, const MoeRoom& room) {
  return LowLatencyMoe::need(route, room);
}

}  // namespace moebench
