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
  const auto step = [&](const char* op, std::size_t row_bytes, Dtype element) {
    PlannedCase planned{make_case(context, workload, loads, op, row_bytes)};
    planned.record.facts[keys::element_bytes] = static_cast<double>(size_of(element));
    planned.record.facts[keys::io_bytes] = static_cast<double>(io_bytes);
    return planned;
  };
  PlannedCase dispatch = step("dispatch", shape.dispatch_row_bytes(), shape.dtype);
  PlannedCase combine = step("combine", shape.value_row_bytes(), shape.value_dtype());
  dispatch.demand = demand_of(context, shape, loads, false);
  combine.demand = demand_of(context, shape, loads, true);
  dispatch.record.series = {
      {context.world.size() > most_matrix_ranks ? keys::rows_to_node : keys::rows_to_rank,
       {Fold::each, loads.rows_to}},
      {keys::expert_rows, {Fold::each, loads.expert_rows}}};
  return {dispatch, combine};
}

Experiment plan_workload(const Context& context, const MoeVariant& workload) {
  const MoeShape& shape = workload.shape;
  const MoeLayout layout = workload.layout;
  const std::size_t copies = workload.copies(context.world.size());
  Experiment experiment{.title = workload.title("moe"),
                        // Each slot is a handle with a shared window of its own.
                        .batch = std::min<std::size_t>(
                            batch_for(workload.tokens * copies * shape.value_row_bytes()), 16),
                        .size_options = size_options};

  // The routing sizes the buffers, but a hopeless shape may not even leave room for the routing.
  const std::size_t tokens = workload.tokens_of(context.world.rank());
  MoeCapacity capacity{tokens, tokens * copies, experiment.batch};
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
        Candidate candidate{
            .steps = make_steps(context, workload, capacity, loads),
            .total = make_case(context, workload, loads, "roundtrip",
                               shape.dispatch_row_bytes() + shape.value_row_bytes()),
            .make = [&context, &backend, workload, capacity](Ranks& /*team*/) {
              return make_moe_trial(context.world, backend, workload, capacity, workload.layout,
                                    context.seed);
            }};
        const RouteInfo& route = backend.route();
        if (route.moe == Support::none || std::ranges::count(route.moe_dtypes, shape.dtype) == 0) {
          candidate.skip_reason = "the route does not dispatch " + name_of(shape.dtype);
        } else {
          candidate.memory = Moe::need(backend.comm, shape, capacity, layout) +
                             moe_trial_need(shape, capacity, layout, route.on_gpu);
        }
        return candidate;
      },
      {Work::moe});
  return experiment;
}

std::vector<Experiment> plan_moe(const Arguments& arguments, const Context& context) {
  const auto layouts =
      arguments.given("--layout") ? arguments.list("--layout") : std::vector<std::string>();
  std::vector<Experiment> experiments;
  for (const MoeVariant& variant : read_moe_variants(arguments, context, layouts))
    experiments.push_back(plan_workload(context, variant));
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
  return {.name = "moe",
          .summary = "Mixture-of-Experts dispatch and combine",
          .examples =
              {"mpirun -np 2 moebench moe --model deepseek-v3 --tokens 128,4096 --out run",
               "mpirun -np 8 moebench moe --model path/to/config.json --dtype bf16,fp8",
               "mpirun -np 8 moebench moe --tokens 4096 --layout expert,rank",
               "mpirun -np 8 moebench moe --model olmoe --routing skew:1.5 --redundant-experts 8"},
          .options = std::move(options),
          .plan = plan_moe,
          .quick = {{"--tokens", "128"}, {"--dtype", "bf16,fp8"}},
          .full = {{"--tokens", "1,16,128,1024,4096"}, {"--dtype", "bf16,fp8"}}};
}

}  // namespace moebench
