#include "bench/moe/trial.hpp"

#include <algorithm>
#include <bit>

#include "base/blocks.hpp"
#include "base/random.hpp"
#include "bench/moe/draw.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

/// 2, 1, or past the budget that keeps sums exact, 0. Which slot gets which rotates.
int weight_of(std::size_t selection, std::size_t topk, std::uint64_t variant) {
  const std::size_t position = (selection + selection / topk + variant) % topk;
  const std::size_t doubles = std::min(topk / 2, weight_budget - std::min(topk, weight_budget));
  return position < doubles ? 2 : position < weight_budget ? 1 : 0;
}

/// Adds what an expert with these `signs` makes of a token, times `weight`.
void add_term(SumPattern& sum, std::uint32_t signs, int weight) {
  for (std::size_t bit = 0; bit < sign_period; ++bit) {
    std::int8_t& factor = sum.factors[bit];
    factor = static_cast<std::int8_t>(factor + weight -
                                      2 * weight * static_cast<int>((signs >> bit) & 1U));
  }
}

/// One slot of the batch: the caller's side of a layer, in device memory.
struct Operands {
  Buffer tokens, ids, weights, sums;
  /// Null unless a chain combines from memory of its own.
  Buffer outputs;
  /// Of the last dispatch. It shows its memory until the next, since slots are taken in one order.
  Dispatched handle;
};

class MoeTrial final : public Trial, private MoeObserver {
 public:
  MoeTrial(MpiRanks& world, const Backend& backend, const MoeVariant& workload,
           const MoeCapacity& capacity, std::uint64_t seed)
      : device_(backend.device),
        checks_(device_.checks()),
        shape_(workload.shape),
        by_rank_(workload.layout == MoeLayout::rank),
        chained_(capacity.in_turn),
        returns_others_(shape_.casts() || !backend.route().peer_memory),
        rank_(world.rank()),
        tokens_(capacity.tokens),
        dealt_(shape_.experts, world.size()),
        first_expert_(dealt_.first(rank_)),
        seed_(seed),
        comm_(backend.comm),
        moe_(comm_, shape_, capacity, workload.layout, workload.moe_route),
        slots_(capacity.handles) {
    for (Operands& slot : slots_) {
      slot = {device_.allocate(tokens_ * shape_.value_row_bytes()),
              device_.allocate(tokens_ * shape_.topk * sizeof(std::int32_t)),
              device_.allocate(tokens_ * shape_.topk * sizeof(float)),
              device_.allocate(tokens_ * shape_.value_row_bytes())};
      if (chained_ && returns_others_ && !shape_.casts())
        slot.outputs = device_.allocate(capacity.rows.value_or(0) * shape_.value_row_bytes());
      if (chained_) find_memory(slot);
    }
    for (auto& ids : draw_routings(workload, rank_))
      draws_.push_back(foresee(world, shape_, workload.layout, std::move(ids)));
  }

  Device& device() override { return device_; }
  bool phases_take_time() const override { return comm_.info().on_gpu && !chained_; }

  void prepare(const Turn& turn) override {
    for (std::size_t i = 0; i < turn.batch; ++i) {
      const Operands& slot = slots_[i];
      const std::uint64_t variant = turn.variant_of(i);
      if (turn.step == 1) {
        if (!transformed_) fill_outputs(slot.handle, variant);
      } else if (turn.refill) {
        refill(slot, variant);
      } else {
        device_.clear(
            {slot.handle.rows, draw_of(variant).origins.size() * shape_.dispatch_row_bytes()});
        device_.clear({slot.sums.get(), tokens_ * shape_.value_row_bytes()});
      }
      // Nothing runs between the calls of a chain, so outputs that are not the rows are written
      // now.
      if (chained_ && returns_others_) fill_outputs(slot.handle, variant);
      if (converter_ == nullptr) continue;
      turn.step == 0 ? converter_->before_dispatch(tokens_of(slot), device_.main_queue().stream())
                     : converter_->before_combine(slot.handle);
    }
    transformed_ = false;
  }

  void run(const Turn& turn, Timer& timer) override {
    timer_ = &timer;
    moe_.observe(turn.phases && !chained_ ? this : nullptr);
    Stream stream = device_.main_queue().stream();
    for (Operands& slot : std::span(slots_).first(turn.batch)) {
      if (turn.step == 0) {
        slot.handle = moe_.dispatch(tokens_of(slot), stream);
        if (slot.outputs) slot.handle.outputs = slot.outputs.get();
      }
      if (turn.step == 1 || chained_)
        moe_.combine(slot.handle, slot.handle.outputs, slot.sums.get(), stream);
    }
  }

  void annotate(const Turn& turn, Timer& timer) override {
    if (chained_) return;
    const auto row_bytes = static_cast<double>(turn.step == 0 ? shape_.dispatch_row_bytes()
                                                              : shape_.value_row_bytes());
    for (std::size_t i = 0; i < turn.batch; ++i) {
      if (converter_ != nullptr) {
        turn.step == 0 ? converter_->after_dispatch(slots_[i].handle)
                       : converter_->after_combine(slots_[i].handle);
      }
      const MoeTrace trace = trace_of(slots_[i]);
      timer.note(keys::local_bytes, static_cast<double>(trace.local_rows) * row_bytes);
      timer.note(keys::node_bytes, static_cast<double>(trace.node_rows) * row_bytes);
      timer.note(keys::network_bytes, static_cast<double>(trace.network_rows) * row_bytes);
      for (const ConventionBytes& convention : draw_of(turn.variant_of(i)).conventions[turn.step])
        timer.note(convention.key, convention.bytes);
    }
  }

  Fault check(const Turn& turn) override {
    Fault first;
    for (std::size_t i = 0; i < turn.batch; ++i) {
      Fault fault = turn.step == 0 ? check_dispatch(slots_[i].handle, turn.variant_of(i))
                                   : check_combine(slots_[i], turn.variant_of(i));
      if (chained_ && !fault) fault = check_combine(slots_[i], turn.variant_of(i));
      if (chained_ && fault) fault = fmt::format("pair {}, {}", i, *fault);
      if (!first) first = std::move(fault);
    }
    transformed_ = turn.step == 0;
    return first;
  }

  std::vector<std::span<const std::byte>> outputs(const Turn& turn) override {
    if (turn.step == 1) return {{slots_[0].sums.get(), tokens_ * shape_.value_row_bytes()}};
    const Dispatched& handle = slots_[0].handle;
    const Draw& draw = draw_of(turn.variant_of(0));
    std::vector<std::span<const std::byte>> all{
        {handle.rows, draw.origins.size() * shape_.dispatch_row_bytes()},
        std::as_bytes(std::span(handle.origins, converter_ == nullptr ? draw.origins.size() : 0)),
        std::as_bytes(std::span(handle.expert_counts, draw.expert_counts.size()))};
    if (by_rank_) {
      all.push_back(std::as_bytes(std::span(handle.ids, draw.row_ids.size())));
      all.push_back(std::as_bytes(std::span(handle.weights, draw.row_ids.size())));
    }
    return all;
  }

 private:
  void moving(Stream /*stream*/) override {
    phase_ = timer_->begin(keys::comm_us, device_.main_queue());
  }
  void moved(Stream /*stream*/) override { timer_->end(phase_, device_.main_queue()); }
  MoeTrace trace_of(const Operands& slot) const {
    return moe_.trace(slot.handle, device_.main_queue().stream());
  }

  MoeTokens tokens_of(const Operands& slot) const {
    return {tokens_, slot.tokens.get(), reinterpret_cast<std::int32_t*>(slot.ids.get()),
            reinterpret_cast<float*>(slot.weights.get())};
  }

  /// Learns the slot's memory from a dispatch of nothing.
  void find_memory(Operands& slot) {
    Stream stream = device_.main_queue().stream();
    slot.handle = moe_.dispatch({}, stream);
    if (slot.outputs) slot.handle.outputs = slot.outputs.get();
    moe_.combine(slot.handle, slot.handle.outputs, slot.sums.get(), stream);
    device_.main_queue().synchronize();
  }

  /// An odd multiplier gives different experts different signs, already in their low bits.
  std::uint32_t signs_of(std::size_t expert) const {
    if (chained_) return returns_others_ ? ~0U : 0;
    return static_cast<std::uint32_t>(expert + 1) * pattern_step;
  }

  const Draw& draw_of(std::uint64_t variant) const { return draws_[variant % draws_.size()]; }

  std::uint32_t key_of(int rank, std::size_t token, std::uint64_t variant) const {
    return static_cast<std::uint32_t>(seed_from(seed_, variant, rank, token));
  }

  template <class T>
  std::vector<T> download(const T* from, std::size_t count) {
    std::vector<T> values(count);
    device_.download(std::as_writable_bytes(std::span(values)),
                     reinterpret_cast<const std::byte*>(from));
    return values;
  }

  void refill(const Operands& slot, std::uint64_t variant) {
    std::vector<float> weights(tokens_ * shape_.topk);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = static_cast<float>(weight_of(i, shape_.topk, variant));
    }
    device_.upload(slot.weights.get(), std::as_bytes(std::span(weights)));
    device_.upload(slot.ids.get(), std::as_bytes(std::span(draw_of(variant).ids)));
    rows_.clear();
    for (std::size_t token = 0; token < tokens_; ++token)
      rows_.push_back({key_of(rank_, token, variant), 0});
    checks_.fill_rows(slot.tokens.get(), shape_, rows_);
  }

  /// The dispatched rows, in the expert layout with their experts' signs.
  std::span<const RowPattern> held_rows(std::uint64_t variant) {
    const Draw& draw = draw_of(variant);
    rows_.clear();
    for (const RowOrigin origin : draw.origins)
      rows_.push_back({key_of(origin.rank, origin.selection / shape_.topk, variant),
                       chained_ ? signs_of(0) : 0});
    if (by_rank_) return rows_;
    auto row = rows_.begin();
    for (std::size_t expert = 0; expert < draw.expert_counts.size(); ++expert) {
      for (std::int32_t i = 0; i < draw.expert_counts[expert]; ++i)
        (row++)->signs = signs_of(first_expert_ + expert);
    }
    return rows_;
  }

  /// The weight that belongs beside `draw.row_ids[index]`.
  int row_weight(const Draw& draw, std::size_t index, std::uint64_t variant) const {
    const std::size_t topk = shape_.topk;
    const std::size_t token = draw.origins[index / topk].selection / topk;
    return draw.row_ids[index] < 0 ? 0 : weight_of(token * topk + index % topk, topk, variant);
  }

  /// What the experts would hand to combine.
  void fill_outputs(const Dispatched& handle, std::uint64_t variant) {
    if (!by_rank_ || chained_) return checks_.fill_rows(handle.outputs, shape_, held_rows(variant));
    const Draw& draw = draw_of(variant);
    sums_.clear();
    for (const RowPattern& row : held_rows(variant)) sums_.push_back({row.key, {}});
    for (std::size_t i = 0; i < draw.row_ids.size(); ++i) {
      if (draw.row_ids[i] < 0) continue;
      add_term(sums_[i / shape_.topk], signs_of(draw.row_ids[i]), row_weight(draw, i, variant));
    }
    checks_.fill_sums(handle.outputs, shape_, sums_);
  }

  std::string name_of(RowOrigin origin) const {
    const auto topk = static_cast<std::int32_t>(shape_.topk);
    return fmt::format("token {}, slot {} of rank {}", origin.selection / topk,
                       origin.selection % topk, origin.rank);
  }

  /// What only the rank layout delivers.
  Fault check_labels(const Dispatched& handle, std::uint64_t variant) {
    const Draw& draw = draw_of(variant);
    const std::int32_t rows = download(handle.row_count, 1)[0];
    if (std::cmp_not_equal(rows, draw.origins.size()))
      return fmt::format("the row count: expected {}, found {}", draw.origins.size(), rows);
    const auto ids = download(handle.ids, draw.row_ids.size());
    const auto weights = download(handle.weights, ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto fault = [&](const char* what, auto expected, auto found) {
        return fmt::format("the {} in slot {} of row {}: expected {}, found {}", what,
                           i % shape_.topk, i / shape_.topk, expected, found);
      };
      if (ids[i] != draw.row_ids[i]) return fault("id", draw.row_ids[i], ids[i]);
      const auto weight = static_cast<float>(row_weight(draw, i, variant));
      if (std::bit_cast<std::uint32_t>(weights[i]) != std::bit_cast<std::uint32_t>(weight))
        return fault("weight", weight, weights[i]);
    }
    return {};
  }

  Fault check_dispatch(const Dispatched& handle, std::uint64_t variant) {
    const Draw& draw = draw_of(variant);
    const Verdict verdict =
        checks_.check_and_transform(handle.rows, handle.outputs, shape_, held_rows(variant));
    if (by_rank_) {
      if (!chained_) fill_outputs(handle, variant);
      if (Fault fault = check_labels(handle, variant)) return fault;
    }
    const auto counts = download(handle.expert_counts, draw.expert_counts.size());
    for (std::size_t expert = 0; expert < counts.size(); ++expert) {
      if (counts[expert] == draw.expert_counts[expert]) continue;
      return fmt::format("the row count of expert {}: expected {}, found {}",
                         first_expert_ + expert, draw.expert_counts[expert], counts[expert]);
    }
    // An adapter names no origins, but a row from the wrong token has the wrong values.
    const auto origins =
        converter_ == nullptr ? download(handle.origins, draw.origins.size()) : draw.origins;
    for (std::size_t row = 0; row < origins.size(); ++row) {
      if (origins[row] == draw.origins[row]) continue;
      return fmt::format("the origin of row {}: expected {}, found {}", row,
                         name_of(draw.origins[row]), name_of(origins[row]));
    }
    if (!verdict) return {};
    return describe(*verdict,
                    fmt::format("row {} ({})", verdict->row, name_of(origins[verdict->row])));
  }

  /// The sums of this rank's selections, each added to the row that `row_of` gives it, if any.
  template <class RowOf>
  void foresee_sums(std::uint64_t variant, RowOf row_of) {
    const std::vector<std::int32_t>& ids = draw_of(variant).ids;
    sums_.clear();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::int64_t row = row_of(i);
      if (row < 0) continue;
      if (std::cmp_greater_equal(row, sums_.size())) sums_.resize(row + 1);
      sums_[row].key = key_of(rank_, i / shape_.topk, variant);
      if (ids[i] >= 0) add_term(sums_[row], signs_of(ids[i]), factor_of(ids, i, variant));
    }
  }

  /// A selection's weight in its token's sum. In a chain by rank, each rank's row counts once.
  int factor_of(std::span<const std::int32_t> ids, std::size_t selection,
                std::uint64_t variant) const {
    if (!chained_ || !by_rank_) return weight_of(selection, shape_.topk, variant);
    const std::size_t slot = selection % shape_.topk;
    const auto on_same_rank = [&](std::int32_t id) {
      return id >= 0 && dealt_.owner(id) == dealt_.owner(ids[selection]);
    };
    return std::ranges::any_of(ids.subspan(selection - slot, slot), on_same_rank) ? 0 : 1;
  }

  /// Rounding the sum can hide a low bit of one of its terms, so stored terms are checked too.
  Fault check_returned(const MoeTrace& trace, std::uint64_t variant) {
    const std::span<const std::int32_t> places = trace.places;
    Verdict verdict;
    if (trace.summed) {
      foresee_sums(variant, [&](std::size_t i) { return places[i]; });
      verdict = checks_.check_sums(trace.returned, shape_, sums_);
    } else {
      rows_.resize(std::count_if(places.begin(), places.end(),
                                 [](std::int32_t place) { return place >= 0; }));
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (places[i] < 0) continue;
        rows_.at(places[i]) = {key_of(rank_, i / shape_.topk, variant),
                               signs_of(draw_of(variant).ids[i])};
      }
      verdict = checks_.check_rows(trace.returned, shape_, rows_);
    }
    if (!verdict) return {};
    const auto selection = std::find(places.begin(), places.end(), verdict->row) - places.begin();
    return describe(
        *verdict, "the row returned for " + name_of({rank_, static_cast<std::int32_t>(selection)}));
  }

  Fault check_combine(const Operands& slot, std::uint64_t variant) {
    if (Fault fault = check_returned(trace_of(slot), variant)) return fault;
    foresee_sums(variant,
                 [&](std::size_t i) { return static_cast<std::int64_t>(i / shape_.topk); });
    const Verdict verdict = checks_.check_sums(slot.sums.get(), shape_, sums_);
    if (!verdict) return {};
    return describe(*verdict, fmt::format("the sum of token {}", verdict->row));
  }

  Device& device_;
  Checks& checks_;
  MoeShape shape_;
  bool by_rank_;
  bool chained_;
  /// Whether a chain returns its rows negated, from other memory. A route of messages may receive a
  /// combine where it packed the dispatch, so with the same rows one that moved nothing would pass.
  bool returns_others_;
  int rank_;
  std::size_t tokens_;
  Blocks dealt_;
  std::size_t first_expert_;
  std::uint64_t seed_;
  Communicator comm_;
  Moe moe_;
  MoeConverter* converter_ = moe_.converter();
  std::vector<Operands> slots_;
  Timer* timer_ = nullptr;
  std::size_t phase_ = 0;
  std::vector<Draw> draws_;
  /// Whether checking the dispatch has already written the experts' outputs.
  bool transformed_ = false;
  std::vector<RowPattern> rows_;
  std::vector<SumPattern> sums_;
};

}  // namespace

std::unique_ptr<Trial> make_moe_trial(MpiRanks& world, const Backend& backend,
                                      const MoeVariant& variant, const MoeCapacity& capacity,
                                      std::uint64_t seed) {
  return std::make_unique<MoeTrial>(world, backend, variant, capacity, seed);
}

MemoryNeed moe_trial_need(const MoeShape& shape, const MoeCapacity& capacity, MoeLayout layout,
                          bool on_gpu) {
  const std::size_t ids = capacity.tokens * shape.topk * sizeof(std::int32_t);
  const std::size_t rows = capacity.rows.value_or(0);
  const std::size_t summed_rows = layout == MoeLayout::rank ? rows : 0;
  const std::size_t draw =
      ids + rows * sizeof(RowOrigin) + summed_rows * shape.topk * sizeof(std::int32_t);
  const std::size_t outputs = capacity.in_turn && !shape.casts() ? rows : 0;
  const auto operands = static_cast<double>(
      ((2 * capacity.tokens + outputs) * shape.value_row_bytes() + 2 * ids) * capacity.handles);
  return MemoryNeed{
             static_cast<double>((routing_draws + 3) * draw +
                                 std::max(capacity.tokens, summed_rows) * sizeof(SumPattern))} +
         (on_gpu ? MemoryNeed{.gpu_bytes = operands} : MemoryNeed{operands});
}

}  // namespace moebench
