#include "bench/moe/trial.hpp"

#include <algorithm>
#include <numeric>

#include "base/random.hpp"
#include "workload/traffic.hpp"

namespace moebench {
namespace {

/// An odd multiplier gives different experts different signs, already in their low bits.
std::uint32_t signs_of(std::size_t expert) {
  return static_cast<std::uint32_t>(expert + 1) * pattern_step;
}

/// 2, 1, or past the budget that keeps sums exact, 0. Which slot gets which rotates.
int weight_of(std::size_t selection, std::size_t topk, std::uint64_t variant) {
  const std::size_t position = (selection + selection / topk + variant) % topk;
  const std::size_t doubles = std::min(topk / 2, weight_budget - std::min(topk, weight_budget));
  return position < doubles ? 2 : position < weight_budget ? 1 : 0;
}

/// One routing, and what it should leave on this rank, found without the exchange under test.
struct Draw {
  std::vector<std::int32_t> ids;
  std::vector<RowOrigin> origins;
  std::vector<std::int32_t> expert_counts;
  /// For dispatch and for combine, the series of each byte convention and its value.
  std::array<std::vector<ConventionBytes>, 2> conventions;
};

Draw foresee(MpiRanks& comm, const MoeShape& shape, std::vector<std::int32_t> ids) {
  struct Request {
    std::int32_t local_expert;
    RowOrigin origin;
  };
  const Blocks experts(shape.experts, comm.size());
  std::vector<std::vector<Request>> requests(comm.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0) continue;
    const std::size_t owner = experts.owner(ids[i]);
    requests[owner].push_back({static_cast<std::int32_t>(ids[i] - experts.first(owner)),
                               {comm.rank(), static_cast<std::int32_t>(i)}});
  }
  std::vector<std::vector<RowOrigin>> by_expert(experts.size(comm.rank()));
  for (const auto& from_rank : comm.exchange(requests)) {
    for (const Request& request : from_rank)
      by_expert[request.local_expert].push_back(request.origin);
  }
  Draw draw{.ids = std::move(ids)};
  for (const auto& origins : by_expert) {
    draw.origins.insert(draw.origins.end(), origins.begin(), origins.end());
    draw.expert_counts.push_back(static_cast<std::int32_t>(origins.size()));
  }

  const SourceTraffic traffic = count_traffic(draw.ids, shape, comm.node_of());
  const std::vector<std::size_t> received = comm.all_to_all(traffic.tokens_to_rank);
  for (const std::size_t leg : {0, 1}) {
    draw.conventions[leg] =
        convention_bytes(traffic, std::accumulate(received.begin(), received.end(), std::size_t{0}),
                         shape, leg == 0 ? shape.dispatch_row_bytes() : shape.value_row_bytes(),
                         comm.rank(), comm.node_of());
    for (ConventionBytes& convention : draw.conventions[leg])
      convention.key.insert(0, "convention.");
  }
  return draw;
}

class MoeTrial final : public Trial {
 public:
  MoeTrial(MpiRanks& comm, Device& device, const Workload& workload, std::uint64_t seed,
           std::vector<std::unique_ptr<MoeExchange>> exchanges)
      : device_(device),
        checks_(device.checks()),
        shape_(workload.shape),
        rank_(comm.rank()),
        tokens_(workload.tokens_of(rank_)),
        first_expert_(Blocks(shape_.experts, comm.size()).first(rank_)),
        seed_(seed),
        exchanges_(std::move(exchanges)) {
    for (auto& ids : draw_routings(workload, rank_))
      draws_.push_back(foresee(comm, shape_, std::move(ids)));
  }

  Device& device() override { return device_; }

  void prepare(const Turn& turn) override {
    for (std::size_t slot = 0; slot < turn.batch; ++slot) {
      const MoeBuffers& buffers = exchanges_[slot]->buffers();
      const std::uint64_t variant = turn.variant_of(slot);
      if (turn.step == 1) {
        if (!transformed_) checks_.fill_rows(buffers.outputs, shape_, expert_rows(variant));
      } else if (turn.refill) {
        refill(buffers, variant);
      } else {
        device_.clear(
            {buffers.rows, draw_of(variant).origins.size() * shape_.dispatch_row_bytes()});
        device_.clear({buffers.sums, tokens_ * shape_.value_row_bytes()});
      }
    }
    transformed_ = false;
  }

  void run(const Turn& turn, Timer& timer) override {
    for (std::size_t slot = 0; slot < turn.batch; ++slot) {
      turn.step == 0 ? exchanges_[slot]->dispatch(timer) : exchanges_[slot]->combine(timer);
    }
  }

  void annotate(const Turn& turn, Timer& timer) override {
    const auto row_bytes = static_cast<double>(turn.step == 0 ? shape_.dispatch_row_bytes()
                                                              : shape_.value_row_bytes());
    for (std::size_t slot = 0; slot < turn.batch; ++slot) {
      const RouteRows rows = exchanges_[slot]->route_rows();
      timer.note("local_bytes", static_cast<double>(rows.local) * row_bytes);
      timer.note("node_bytes", static_cast<double>(rows.node) * row_bytes);
      timer.note("network_bytes", static_cast<double>(rows.network) * row_bytes);
      for (const ConventionBytes& convention :
           draw_of(turn.variant_of(slot)).conventions[turn.step]) {
        timer.note(convention.key, convention.bytes);
      }
    }
  }

  Fault check(const Turn& turn) override {
    Fault first;
    for (std::size_t slot = 0; slot < turn.batch; ++slot) {
      const MoeExchange& exchange = *exchanges_[slot];
      const std::uint64_t variant = turn.variant_of(slot);
      Fault fault = turn.step == 0 ? check_dispatch(exchange.buffers(), variant)
                                   : check_combine(exchange, variant);
      if (!first) first = std::move(fault);
    }
    transformed_ = turn.step == 0;
    return first;
  }

  std::vector<std::span<const std::byte>> outputs(const Turn& turn) override {
    const MoeBuffers& buffers = exchanges_[0]->buffers();
    if (turn.step == 1) return {{buffers.sums, tokens_ * shape_.value_row_bytes()}};
    const Draw& draw = draw_of(turn.variant_of(0));
    return {{buffers.rows, draw.origins.size() * shape_.dispatch_row_bytes()},
            std::as_bytes(std::span(buffers.origins, draw.origins.size())),
            std::as_bytes(std::span(buffers.expert_counts, draw.expert_counts.size()))};
  }

 private:
  const Draw& draw_of(std::uint64_t variant) const { return draws_[variant % draws_.size()]; }

  std::uint32_t key_of(int rank, std::size_t token, std::uint64_t variant) const {
    return static_cast<std::uint32_t>(seed_from(seed_, variant, rank, token));
  }

  template <class T>
  void upload(T* to, const std::vector<T>& values) {
    device_.upload(reinterpret_cast<std::byte*>(to), std::as_bytes(std::span(values)));
  }

  template <class T>
  std::vector<T> download(const T* from, std::size_t count) {
    std::vector<T> values(count);
    device_.download(std::as_writable_bytes(std::span(values)),
                     reinterpret_cast<const std::byte*>(from));
    return values;
  }

  void refill(const MoeBuffers& buffers, std::uint64_t variant) {
    std::vector<float> weights(tokens_ * shape_.topk);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = static_cast<float>(weight_of(i, shape_.topk, variant));
    }
    upload(buffers.weights, weights);
    upload(buffers.ids, draw_of(variant).ids);
    rows_.clear();
    for (std::size_t token = 0; token < tokens_; ++token)
      rows_.push_back({key_of(rank_, token, variant), 0});
    checks_.fill_rows(buffers.tokens, shape_, rows_);
  }

  std::span<const RowPattern> expert_rows(std::uint64_t variant) {
    const Draw& draw = draw_of(variant);
    rows_.clear();
    for (std::size_t expert = 0; expert < draw.expert_counts.size(); ++expert) {
      for (std::int32_t i = 0; i < draw.expert_counts[expert]; ++i) {
        const RowOrigin origin = draw.origins[rows_.size()];
        rows_.push_back({key_of(origin.rank, origin.selection / shape_.topk, variant),
                         signs_of(first_expert_ + expert)});
      }
    }
    return rows_;
  }

  std::string name_of(RowOrigin origin) const {
    const auto topk = static_cast<std::int32_t>(shape_.topk);
    return fmt::format("token {}, slot {} of rank {}", origin.selection / topk,
                       origin.selection % topk, origin.rank);
  }

  Fault check_dispatch(const MoeBuffers& buffers, std::uint64_t variant) {
    const Draw& draw = draw_of(variant);
    const Verdict verdict =
        checks_.check_and_transform(buffers.rows, buffers.outputs, shape_, expert_rows(variant));
    const auto counts = download(buffers.expert_counts, draw.expert_counts.size());
    for (std::size_t expert = 0; expert < counts.size(); ++expert) {
      if (counts[expert] == draw.expert_counts[expert]) continue;
      return fmt::format("the row count of expert {}: expected {}, found {}",
                         first_expert_ + expert, draw.expert_counts[expert], counts[expert]);
    }
    const auto origins = download(buffers.origins, draw.origins.size());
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
      if (ids[i] < 0) continue;
      const int weight = weight_of(i, shape_.topk, variant);
      const std::uint32_t signs = signs_of(ids[i]);
      for (std::size_t bit = 0; bit < sign_period; ++bit) {
        std::int8_t& factor = sums_[row].factors[bit];
        factor = static_cast<std::int8_t>(factor + weight -
                                          2 * weight * static_cast<int>((signs >> bit) & 1U));
      }
    }
  }

  /// Rounding the sum can hide a low bit of one of its terms, so stored terms are checked too.
  Fault check_returned(const ReturnedRows& returned, std::uint64_t variant) {
    const std::span<const std::int32_t> places = returned.places;
    Verdict verdict;
    if (returned.summed) {
      foresee_sums(variant, [&](std::size_t i) { return places[i]; });
      verdict = checks_.check_sums(returned.rows, shape_, sums_);
    } else {
      rows_.resize(std::count_if(places.begin(), places.end(),
                                 [](std::int32_t place) { return place >= 0; }));
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (places[i] < 0) continue;
        rows_.at(places[i]) = {key_of(rank_, i / shape_.topk, variant),
                               signs_of(draw_of(variant).ids[i])};
      }
      verdict = checks_.check_rows(returned.rows, shape_, rows_);
    }
    if (!verdict) return {};
    const auto selection = std::find(places.begin(), places.end(), verdict->row) - places.begin();
    return describe(
        *verdict, "the row returned for " + name_of({rank_, static_cast<std::int32_t>(selection)}));
  }

  Fault check_combine(const MoeExchange& exchange, std::uint64_t variant) {
    if (Fault fault = check_returned(exchange.returned_rows(), variant)) return fault;
    foresee_sums(variant,
                 [&](std::size_t i) { return static_cast<std::int64_t>(i / shape_.topk); });
    const Verdict verdict = checks_.check_sums(exchange.buffers().sums, shape_, sums_);
    if (!verdict) return {};
    return describe(*verdict, fmt::format("the sum of token {}", verdict->row));
  }

  Device& device_;
  Checks& checks_;
  MoeShape shape_;
  int rank_;
  std::size_t tokens_;
  std::size_t first_expert_;
  std::uint64_t seed_;
  std::vector<std::unique_ptr<MoeExchange>> exchanges_;
  std::vector<Draw> draws_;
  /// Whether checking the dispatch has already written the experts' outputs.
  bool transformed_ = false;
  std::vector<RowPattern> rows_;
  std::vector<SumPattern> sums_;
};

}  // namespace

std::vector<std::vector<std::int32_t>> draw_routings(const Workload& workload, int rank) {
  std::vector<std::vector<std::int32_t>> draws;
  draws.reserve(routing_draws);
  for (std::size_t draw = 0; draw < routing_draws; ++draw)
    draws.push_back(workload.route(rank, draw));
  return draws;
}

std::unique_ptr<Trial> make_moe_trial(MpiRanks& comm, Device& device, const Workload& workload,
                                      std::uint64_t seed,
                                      std::vector<std::unique_ptr<MoeExchange>> exchanges) {
  return std::make_unique<MoeTrial>(comm, device, workload, seed, std::move(exchanges));
}

MemoryNeed moe_trial_need(const MoeProblem& problem) {
  const std::size_t draw =
      problem.selections() * sizeof(std::int32_t) + problem.received_rows * sizeof(RowOrigin);
  return {.private_bytes = static_cast<double>((routing_draws + 3) * draw +
                                               problem.tokens * sizeof(SumPattern))};
}

}  // namespace moebench
