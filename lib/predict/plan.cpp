#include "predict/plan.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace moebench {
namespace {

using Counts = std::vector<std::size_t>;

constexpr std::size_t most_selections_per_rank = std::size_t{1} << 26U;
constexpr std::size_t most_selections = std::size_t{1} << 33U;

std::size_t total(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
}

/// The rows that each rank sends and receives on one kind of link.
class Link {
 public:
  explicit Link(std::size_t ranks) : sent_(ranks), received_(ranks) {}

  void carry(std::size_t from, std::size_t to, std::size_t rows) {
    sent_[from] += rows;
    received_[to] += rows;
  }
  void add(std::size_t rank, std::size_t sent, std::size_t received) {
    sent_[rank] += sent;
    received_[rank] += received;
  }
  double mean() const {
    return static_cast<double>(total(sent_)) / static_cast<double>(sent_.size());
  }
  double peak() const {
    return static_cast<double>(
        std::max(*std::ranges::max_element(sent_), *std::ranges::max_element(received_)));
  }

 private:
  Counts sent_;
  Counts received_;
};

struct Route {
  explicit Route(std::size_t ranks) : local(ranks), intra_node(ranks), inter_node(ranks) {}

  PlannedRows rows() const {
    return {local.mean(), intra_node.mean(), inter_node.mean(), intra_node.peak(),
            inter_node.peak()};
  }

  Link local;
  Link intra_node;
  Link inter_node;
};

/// One draw's rows on both routes.
struct Draw {
  Draw(std::span<const int> rank_nodes, const std::vector<Counts>& node_ranks)
      : node_of(rank_nodes),
        nodes(node_ranks),
        deduplicated(node_of.size()),
        direct(node_of.size()) {}

  /// `place` is the source's index among the ranks of its node.
  void add(const SourceTraffic& traffic, std::size_t source, std::size_t place) {
    const auto gateway = [&](std::size_t node) { return nodes[node][place % nodes[node].size()]; };
    const std::size_t home = node_of[source];
    deduplicated.local.carry(source, source, traffic.tokens_to_rank[source]);
    for (const std::size_t node : traffic.reached_nodes) {
      if (node != home)
        deduplicated.inter_node.carry(source, gateway(node), traffic.tokens_to_node[node]);
    }
    for (const std::size_t rank : traffic.reached_ranks) {
      const std::size_t node = node_of[rank];
      if (rank != gateway(node))
        deduplicated.intra_node.carry(gateway(node), rank, traffic.tokens_to_rank[rank]);
      Link& link = rank == source ? direct.local
                   : node == home ? direct.intra_node
                                  : direct.inter_node;
      link.carry(source, rank, traffic.selections_to_rank[rank]);
    }
  }

  /// Every rank's `tokens` go to every rank once. Pair by pair that would take ranks^2 steps.
  void add_gathering(std::size_t tokens) {
    const std::size_t ranks = node_of.size();
    Counts sources_at_place;
    for (const Counts& node : nodes) {
      sources_at_place.resize(std::max(sources_at_place.size(), node.size()));
      for (std::size_t place = 0; place < node.size(); ++place) ++sources_at_place[place];
    }
    for (const Counts& node : nodes) {
      const std::size_t size = node.size();
      for (std::size_t place = 0; place < size; ++place) {
        // The sources whose gateway this rank is, itself among them.
        std::size_t served = 0;
        for (std::size_t i = place; i < sources_at_place.size(); i += size)
          served += sources_at_place[i];
        const auto add_to = [&](Link& link, std::size_t sent, std::size_t received) {
          link.add(node[place], sent * tokens, received * tokens);
        };
        add_to(deduplicated.local, 1, 1);
        add_to(deduplicated.intra_node, served * (size - 1), ranks - served);
        add_to(deduplicated.inter_node, nodes.size() - 1, served - 1);
        add_to(direct.local, 1, 1);
        add_to(direct.intra_node, size - 1, size - 1);
        add_to(direct.inter_node, ranks - size, ranks - size);
      }
    }
  }

  std::span<const int> node_of;
  const std::vector<Counts>& nodes;
  Route deduplicated;
  Route direct;
};

void add_scaled(std::vector<ConventionBytes>& sums, const std::vector<ConventionBytes>& terms,
                double weight) {
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i == sums.size()) sums.push_back({terms[i].key});
    sums[i].bytes += weight * terms[i].bytes;
  }
}

std::size_t memory_bytes(const MoeShape& shape, std::size_t tokens, std::size_t received_rows) {
  const std::size_t ids_and_weights = shape.topk * (sizeof(std::int32_t) + sizeof(float));
  return tokens * (2 * shape.value_row_bytes() + ids_and_weights) +
         received_rows * (shape.dispatch_row_bytes() + shape.value_row_bytes());
}

/// Of the ranks with as many active experts, only the one with the most rows.
std::vector<ExpertWork> heaviest_work(const Counts& slot_rows, std::size_t ranks) {
  const Blocks blocks(slot_rows.size(), ranks);
  std::vector<ExpertWork> by_rank(std::min(ranks, slot_rows.size()));
  for (std::size_t slot = 0; slot < slot_rows.size(); ++slot) {
    ExpertWork& work = by_rank[blocks.owner(slot)];
    work.active += slot_rows[slot] > 0 ? 1 : 0;
    work.rows += slot_rows[slot];
  }
  std::ranges::sort(by_rank, std::greater(),
                    [](const ExpertWork& work) { return std::pair(work.active, work.rows); });
  by_rank.erase(std::ranges::unique(by_rank, {}, &ExpertWork::active).begin(), by_rank.end());
  return by_rank;
}

void add_scaled(PlannedRows& sums, const PlannedRows& rows, double weight) {
  for (const auto member : {&PlannedRows::local, &PlannedRows::intra_node, &PlannedRows::inter_node,
                            &PlannedRows::peak_intra_node, &PlannedRows::peak_inter_node}) {
    sums.*member += weight * rows.*member;
  }
}

Plan count_draws(const Workload& workload, std::span<const int> node_of, MoeRoute route,
                 std::size_t most_draws) {
  const MoeShape& shape = workload.shape;
  const std::size_t ranks = node_of.size();
  check_plan_size(workload, ranks);
  const std::vector<Counts> nodes = ranks_by_node(node_of);
  // Small cases need several draws to settle; in a large one the ranks are samples enough.
  constexpr std::size_t work_budget = std::size_t{1} << 24U;
  const std::size_t work = ranks * (workload.tokens * shape.topk + ranks + shape.experts);
  const std::size_t draws = std::clamp<std::size_t>(work_budget / work, 1, most_draws);
  const double per_draw = 1 / static_cast<double>(draws);

  const bool gathers = route == MoeRoute::allgather;
  TrafficCounter counter(shape, node_of);

  Plan plan;
  std::vector<double> slot_loads(shape.experts);
  for (std::size_t index = 0; index < draws; ++index) {
    Draw draw(node_of, nodes);
    if (gathers) draw.add_gathering(workload.tokens);
    Counts received(ranks);
    Counts slot_rows(shape.experts);
    for (const Counts& node : nodes) {
      for (std::size_t place = 0; place < node.size(); ++place) {
        const std::size_t source = node[place];
        const SourceTraffic& traffic = counter.count(workload.route(source, index));
        if (!gathers) draw.add(traffic, source, place);
        for (const auto rank : traffic.reached_ranks)
          received[rank] += traffic.selections_to_rank[rank];
        for (const auto slot : traffic.reached_slots)
          slot_rows[slot] += traffic.selections_to_expert[slot];
        // Over all ranks, the tokens received are the tokens sent.
        const std::size_t sent = traffic.rank_pairs;
        const auto add_bytes = [&](std::vector<ConventionBytes>& sums, std::size_t row_bytes) {
          add_scaled(sums, convention_bytes(traffic, sent, shape, row_bytes, source, node_of),
                     per_draw / static_cast<double>(ranks));
        };
        add_bytes(plan.dispatch_conventions, shape.dispatch_row_bytes());
        add_bytes(plan.combine_conventions, shape.value_row_bytes());
      }
    }
    add_scaled(plan.deduplicated, draw.deduplicated.rows(), per_draw);
    add_scaled(plan.direct, draw.direct.rows(), per_draw);
    plan.work.push_back(heaviest_work(slot_rows, ranks));
    std::ranges::transform(slot_loads, slot_rows, slot_loads.begin(), std::plus());
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      plan.memory_bytes = std::max(plan.memory_bytes,
                                   memory_bytes(shape, workload.tokens_of(rank), received[rank]));
    }
  }
  if (gathers) plan.memory_bytes += ranks * workload.tokens * widest_row_bytes(shape);
  const std::vector<double> loads = rank_loads(slot_loads, ranks);
  plan.expert_skew = skew(slot_loads);
  plan.rank_skew = skew(loads);
  plan.busiest_rank = std::ranges::max_element(loads) - loads.begin();
  return plan;
}

/// Counts one long batch, unless the plan's own is long enough.
void add_steady_loads(Plan& sums, const Plan& plan, const Workload& workload,
                      std::span<const int> node_of, double weight) {
  constexpr std::size_t enough_tokens = 4096;
  constexpr double affordable_tokens = 1U << 19U;
  const auto affordable = static_cast<std::size_t>(affordable_tokens * std::max(weight, 0.25));
  const std::size_t times = std::max<std::size_t>(
      std::min(enough_tokens, affordable / node_of.size()) / workload.tokens, 1);
  const Plan longer =
      times > 1 ? count_draws(workload.repeated(times), node_of, MoeRoute::alltoall, 1) : plan;
  const auto add = [&](LinkLoad& load, const PlannedRows& rows) {
    load.node += weight * rows.peak_intra_node / static_cast<double>(times);
    load.network += weight * rows.peak_inter_node / static_cast<double>(times);
  };
  add(sums.steady_direct, longer.direct);
  add(sums.steady_deduplicated, longer.deduplicated);
}

}  // namespace

void check_plan_size(const Workload& workload, std::size_t ranks) {
  const std::size_t selections = workload.tokens * workload.shape.topk;
  if (selections <= most_selections_per_rank && selections <= most_selections / ranks) return;
  throw InputError(
      "{} ranks x {} tokens x top-{} is too much to count: a plan takes up to {} "
      "selections a rank and {} in all; lower --tokens, and scale the result",
      ranks, workload.tokens, workload.shape.topk, most_selections_per_rank, most_selections);
}

Plan make_plan(const Workload& workload, std::span<const int> node_of, MoeRoute route) {
  return plan_layers({&workload, 1}, node_of, route, false);
}

Plan plan_layers(std::span<const Workload> layers, std::span<const int> node_of, MoeRoute route,
                 bool steady) {
  const double weight = 1 / static_cast<double>(layers.size());
  Plan mean;
  double worst_skew = 0;
  for (const Workload& layer : layers) {
    const Plan plan = count_draws(layer, node_of, route, ceil_div(8, layers.size()));
    mean.expert_skew += weight * plan.expert_skew;
    mean.rank_skew += weight * plan.rank_skew;
    if (plan.rank_skew > worst_skew) {
      worst_skew = plan.rank_skew;
      mean.busiest_rank = plan.busiest_rank;
    }
    add_scaled(mean.deduplicated, plan.deduplicated, weight);
    add_scaled(mean.direct, plan.direct, weight);
    mean.memory_bytes = std::max(mean.memory_bytes, plan.memory_bytes);
    add_scaled(mean.dispatch_conventions, plan.dispatch_conventions, weight);
    add_scaled(mean.combine_conventions, plan.combine_conventions, weight);
    mean.work.insert(mean.work.end(), plan.work.begin(), plan.work.end());
    if (steady) add_steady_loads(mean, plan, layer, node_of, weight);
  }
  return mean;
}

}  // namespace moebench
