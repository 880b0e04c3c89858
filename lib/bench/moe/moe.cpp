#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "bench/benchmarks.hpp"
#include "bench/moe/cases.hpp"
#include "bench/moe/draw.hpp"
#include "bench/moe/trial.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

constexpr const char* size_options = "--tokens, --hidden or --topk";
/// A matrix by rank grows with the square of the job, so larger jobs store it by node.
constexpr int most_matrix_ranks = 256;
/// Each pair of a chain has buffers and up to a few MPI communicators, of which MPICH has 2,048.
constexpr std::size_t longest_chain = 256;

/// Means over the routing draws.
struct Loads {
  /// The selections from this rank, to each rank or node.
  std::vector<double> rows_to;
  /// At each of this rank's experts.
  std::vector<double> expert_rows;
  /// Of the mean rank of this host. A direct route lets every rank share a busy one's work.
  double tokens = 0;
  double received_rows = 0;
  /// The (token, domain) pairs that leave or enter this domain, whichever are more, for each host.
  double network_rows = 0;
  int domains = 1;
  /// The (token, other rank) pairs that leave or enter this rank, whichever are more.
  double peer_rows = 0;
  /// Those that enter the mean rank.
  double mean_peer_rows = 0;
};

/// Gathering brings every rank's tokens, padded to the most, to all ranks whatever their routing.
void count_gathered_rows(const Context& context, std::span<const int> domain_of,
                         const MoeVariant& workload, Loads& loads) {
  const auto tokens = static_cast<double>(workload.tokens);
  const auto ranks = static_cast<double>(domain_of.size());
  const auto inside =
      static_cast<double>(std::ranges::count(domain_of, domain_of[context.world.rank()]));
  // Others can pass a domain's rows on, so they need leave it only once.
  const double crossing = loads.domains > 1 ? std::max(ranks - inside, inside) : 0;
  loads.network_rows = tokens * crossing * context.pinning.host().size() / inside;
  loads.peer_rows = loads.mean_peer_rows = tokens * (ranks - 1);
}

Loads measure_loads(const Context& context, std::span<const int> domain_of,
                    const MoeVariant& workload, std::span<const std::vector<std::int32_t>> draws) {
  const MoeShape& shape = workload.shape;
  const MpiRanks& world = context.world;
  const bool by_node = world.size() > most_matrix_ranks;
  const auto mean = [&](std::size_t count) {
    return static_cast<double>(count) / static_cast<double>(draws.size());
  };
  Loads loads{.rows_to = std::vector<double>(by_node ? world.nodes() : world.size())};
  std::vector<double> experts(shape.experts);
  const int domain = domain_of[world.rank()];
  const int domains = std::ranges::max(domain_of) + 1;
  std::vector<double> entering(domains);
  std::vector<double> leaving(domains);
  std::vector<double> tokens_to(world.size());
  std::vector<double> rows_at(world.size());
  for (const auto& ids : draws) {
    const SourceTraffic traffic = count_traffic(ids, shape, domain_of);
    for (int rank = 0; rank < world.size(); ++rank) {
      loads.rows_to[by_node ? world.node_of()[rank] : rank] +=
          mean(traffic.selections_to_rank[rank]);
      rows_at[rank] += mean(workload.rows_to_rank(traffic)[rank]);
      if (rank != world.rank()) tokens_to[rank] += mean(traffic.tokens_to_rank[rank]);
    }
    for (std::size_t expert = 0; expert < experts.size(); ++expert) {
      experts[expert] += mean(traffic.selections_to_expert[expert]);
    }
    for (int other = 0; other < domains; ++other) {
      if (other == domain) continue;
      entering[other] += mean(traffic.tokens_to_node[other]);
      leaving[domain] += mean(traffic.tokens_to_node[other]);
    }
  }
  const double tokens_out = std::accumulate(tokens_to.begin(), tokens_to.end(), 0.0);
  context.world.sum(tokens_to);
  loads.peer_rows = std::max(tokens_out, tokens_to[world.rank()]);
  loads.mean_peer_rows = std::accumulate(tokens_to.begin(), tokens_to.end(), 0.0) / world.size();
  context.world.sum(rows_at);
  context.world.sum(experts);
  context.world.sum(entering);
  context.world.sum(leaving);
  const Blocks blocks(shape.experts, world.size());
  for (std::size_t i = 0; i < blocks.size(world.rank()); ++i)
    loads.expert_rows.push_back(experts[blocks.first(world.rank()) + i]);
  const std::size_t tokens = draws.front().size() / shape.topk;
  std::array on_host{static_cast<double>(tokens), rows_at[world.rank()]};
  context.pinning.host().sum(on_host);
  loads.tokens = on_host[0] / context.pinning.host().size();
  loads.received_rows = on_host[1] / context.pinning.host().size();
  loads.network_rows = std::max(leaving[domain], entering[domain]) * context.pinning.host().size() /
                       static_cast<double>(std::ranges::count(domain_of, domain));
  loads.domains = domains;
  if (workload.moe_route == MoeRoute::allgather)
    count_gathered_rows(context, domain_of, workload, loads);
  return loads;
}

CaseRecord make_case(const Context& context, const MoeVariant& workload, const Loads& loads,
                     const char* op, std::size_t row_bytes) {
  CaseRecord record = moe_case(context, workload, "moe", op, row_bytes);
  record.facts[keys::tile_kib] = 0;
  // Where a domain spans hosts, not all that leaves a host passes its NICs.
  if (loads.domains > 1 && loads.domains == context.hosts.nodes() &&
      !std::isnan(context.network.host)) {
    record.facts[keys::network_GBs] = context.network.host / context.pinning.host().size() / 1e9;
  }
  return record;
}

/// Dispatch reads the tokens and writes the rows, and combine does the opposite. `loads` counts the
/// rows of the layout.
Demand demand_of(const Context& context, const MoeShape& shape, const Loads& loads, bool combines) {
  const auto row_bytes =
      static_cast<double>(combines ? shape.value_row_bytes() : shape.dispatch_row_bytes());
  const double tokens = loads.tokens * static_cast<double>(shape.value_row_bytes());
  const double rows = loads.received_rows * row_bytes;
  return {.read_bytes = combines ? rows : tokens,
          .written_bytes = combines ? tokens : rows,
          .link_us = context.network_us(loads.network_rows * row_bytes),
          .peer_bytes = loads.domains == 1 ? loads.peer_rows * row_bytes : 0,
          .core_bytes = loads.domains == 1 ? loads.mean_peer_rows * row_bytes : 0,
          .waits_for_all = loads.domains == 1 && loads.mean_peer_rows > 0 && !combines};
}

/// The dispatch and combine cases.
std::vector<PlannedCase> make_steps(const Context& context, const MoeVariant& workload,
                                    const MoeCapacity& capacity, const Loads& loads) {
  const MoeShape& shape = workload.shape;
  // Tokens, sums, rows and, where they need a buffer of their own, the experts' outputs.
  const std::size_t rows = capacity.rows.value_or(0);
  const std::size_t io_bytes =
      (2 * capacity.tokens + (shape.casts() ? rows : 0)) * shape.value_row_bytes() +
      rows * shape.dispatch_row_bytes();
  const auto step = [&](const char* op, std::size_t row_bytes, double element_bytes) {
    PlannedCase planned{make_case(context, workload, loads, op, row_bytes)};
    planned.record.facts[keys::element_bytes] = element_bytes;
    planned.record.facts[keys::io_bytes] = static_cast<double>(io_bytes);
    return planned;
  };
  PlannedCase dispatch = step("dispatch", shape.dispatch_row_bytes(), shape.element_bytes());
  PlannedCase combine =
      step("combine", shape.value_row_bytes(), static_cast<double>(size_of(shape.value_dtype())));
  dispatch.demand = demand_of(context, shape, loads, false);
  combine.demand = demand_of(context, shape, loads, true);
  dispatch.record.series = {
      {context.world.size() > most_matrix_ranks ? keys::rows_to_node : keys::rows_to_rank,
       {Fold::each, loads.rows_to}},
      {keys::expert_rows, {Fold::each, loads.expert_rows}}};
  return {dispatch, combine};
}

/// The time of one pair in a chain.
PlannedCase make_period(const Context& context, const MoeVariant& workload, const Loads& loads,
                        std::size_t chain) {
  const MoeShape& shape = workload.shape;
  PlannedCase period{make_case(context, workload, loads, "period",
                               shape.dispatch_row_bytes() + shape.value_row_bytes()),
                     demand_of(context, shape, loads, false)};
  period.record.key.axes[keys::chain] = std::to_string(chain);
  const Demand combine = demand_of(context, shape, loads, true);
  // Rows that dispatch has just written may still be in the cache.
  if (shape.casts()) period.demand.read_bytes += combine.read_bytes;
  period.demand.written_bytes += combine.written_bytes;
  period.demand.link_us += combine.link_us;
  period.demand.peer_bytes += combine.peer_bytes;
  period.demand.core_bytes += combine.core_bytes;
  return period;
}

/// A GPU could not queue a long chain behind a gate, and a decode step has none.
void remove_gate(Candidate& candidate) {
  if (!std::exchange(candidate.launch.gated, false)) return;
  std::string& note = candidate.steps.front().record.note;
  note += (note.empty() ? "" : "; ") + std::string("the chain runs while it is being launched");
}

/// Why the route cannot take part, if its traits say so.
std::string moe_obstacle(const RouteInfo& route, const MoeVariant& workload, std::size_t chain) {
  const Dtype dtype = workload.shape.dtype;
  if (route.moe == Support::none || std::ranges::count(route.moe_dtypes, dtype) == 0)
    return "the route does not dispatch " + name_of(dtype);
  if (workload.moe_route == MoeRoute::allgather && route.collectives == Support::none)
    return "the route has no collectives to gather with";
  if (chain > 0 && route.adapter) return "a chain leaves no time to convert an adapter's rows";
  return {};
}

/// Dispatch, combine and their sum, or with a `chain` its period.
Experiment plan_workload(const Context& context, const MoeVariant& workload, std::size_t chain) {
  const MoeShape& shape = workload.shape;
  const MoeLayout layout = workload.layout;
  const std::size_t copies = workload.copies(context.world.size());
  Experiment experiment{.title = workload.title("moe"),
                        // Each slot is a handle with a shared window of its own.
                        .batch = std::min<std::size_t>(
                            batch_for(workload.tokens * copies * shape.value_row_bytes()), 16),
                        .size_options = size_options};
  for (const Backend& backend : context.backends.present)
    experiment.batch = std::min(experiment.batch, backend.route().most_handles);
  if (chain > 0) {
    if (layout == MoeLayout::rank && copies > weight_budget) {
      throw InputError(
          "--chain by rank has exact sums for up to {} ranks a token; lower --topk, or use "
          "--layout expert",
          weight_budget);
    }
    experiment.title += fmt::format(", chain of {}", chain);
    experiment.batch = chain;
    experiment.size_options = "--chain, " + experiment.size_options;
  }

  // The routing sizes the buffers, but a hopeless shape may not even leave room for the routing.
  const std::size_t tokens = workload.tokens_of(context.world.rank());
  MoeCapacity capacity{tokens, tokens * copies, experiment.batch, chain > 0};
  const MemoryNeed routing{moe_trial_need(shape, capacity, layout, true).private_bytes};
  const bool hopeless = !context.memory.shortages({&routing, 1})[0].empty();
  const auto draws = hopeless ? std::vector<std::vector<std::int32_t>>(1)
                              : draw_routings(workload, context.world.rank());
  if (!hopeless) capacity.rows = most_rows(context.world, workload, draws);
  std::map<const int*, Loads> loads_by_domains;

  context.add_candidates(
      experiment,
      [&](const Backend& backend) {
        const std::span<const int> domain_of = context.domain_of(backend);
        const auto [known, added] = loads_by_domains.try_emplace(domain_of.data());
        Loads& loads = known->second;
        if (added) loads = measure_loads(context, domain_of, workload, draws);
        Candidate candidate{.make = [&context, &backend, workload, capacity](Ranks& /*team*/) {
          return make_moe_trial(context.world, backend, workload, capacity, context.seed);
        }};
        if (chain > 0) {
          candidate.steps = {make_period(context, workload, loads, chain)};
        } else {
          candidate.steps = make_steps(context, workload, capacity, loads);
          candidate.total = make_case(context, workload, loads, "roundtrip",
                                      shape.dispatch_row_bytes() + shape.value_row_bytes());
        }
        const RouteInfo& route = backend.route();
        candidate.skip_reason = moe_obstacle(route, workload, chain);
        if (!candidate.skip_reason.empty()) return candidate;
        try {
          candidate.memory = Moe::need(backend.comm, shape, capacity, layout, workload.moe_route) +
                             moe_trial_need(shape, capacity, layout, route.on_gpu);
        } catch (const Refusal& refusal) {
          candidate.skip_reason = refusal.what();
        }
        return candidate;
      },
      {Work::moe});
  if (chain > 0) std::ranges::for_each(experiment.candidates, remove_gate);
  return experiment;
}

std::vector<Experiment> plan_moe(const Arguments& arguments, const Context& context) {
  const auto layouts =
      arguments.given("--layout") ? arguments.list("--layout") : std::vector<std::string>();
  const std::size_t chain =
      arguments.given("--chain") ? arguments.count("--chain", 1, longest_chain) : 0;
  std::vector<Experiment> experiments;
  for (const MoeVariant& variant : read_moe_variants(arguments, context, layouts)) {
    experiments.push_back(plan_workload(context, variant, 0));
    if (chain > 0) experiments.push_back(plan_workload(context, variant, chain));
  }
  return experiments;
}

}  // namespace

Benchmark moe_benchmark() {
  std::vector<Option> options = workload_options();
  options.push_back(
      {"--layout", "LIST",
       "Dispatch leaves a token's row for each expert, or one for each rank: expert, rank",
       "expert"});
  options.push_back(route_option());
  options.push_back(
      {"--chain", "N",
       fmt::format("Also time N dispatch and combine pairs with no barrier between them, up to {}",
                   longest_chain)});
  return {.name = "moe",
          .summary = "Mixture-of-Experts dispatch and combine",
          .examples =
              {"mpirun -np 2 moebench moe --model deepseek-v3 --tokens 128,4096 --out run",
               "mpirun -np 8 moebench moe --model path/to/config.json --dtype bf16,fp8",
               "mpirun -np 8 moebench moe --tokens 4096 --layout expert,rank",
               "mpirun -np 8 moebench moe --tokens 1:1024 --route alltoall,allgather",
               "mpirun -np 8 moebench moe --tokens 16 --chain 58",
               "mpirun -np 8 moebench moe --model olmoe --routing skew:1.5 --redundant-experts 8"},
          .options = std::move(options),
          .plan = plan_moe,
          .quick = {{"--tokens", "128"}, {"--dtype", "bf16,fp8"}},
          .full = {{"--tokens", "1,16,128,1024,4096"}, {"--dtype", "bf16,fp8"}}};
}

}  // namespace moebench
