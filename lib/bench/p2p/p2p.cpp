#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/units.hpp"
#include "bench/benchmarks.hpp"
#include "bench/p2p/schedule.hpp"
#include "bench/p2p/trial.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

constexpr std::size_t ping_bytes = 8;
/// Up to this many ranks a pair has the machine to itself.
constexpr int most_ranks_one_by_one = 16;
/// The directed pairs that a run measures unless --peers asks for more.
constexpr std::size_t usual_pairs = 65536;

constexpr auto method_names =
    std::to_array<Name<CopyMethod>>({{CopyMethod::engine, "engine"},
                                     {CopyMethod::kernel, "kernel"},
                                     {CopyMethod::host_to_device, "host_to_device"},
                                     {CopyMethod::device_to_host, "device_to_host"}});

constexpr bool involves_host(CopyMethod method) { return method >= CopyMethod::host_to_device; }

/// Adds a candidate for each of a back end's ways to make these copies.
void add_methods(const Context& context, Experiment& experiment, const Backend& backend,
                 PlannedCase planned, CopyPlan plan, std::span<const int> ranks,
                 const std::optional<CpuBinding>& away = {}) {
  if (const GpuLimits* limits = backend.gpu_limits)
    planned.record.facts.insert(limits->link_facts.begin(), limits->link_facts.end());
  const bool from_or_to_host = involves_host(plan.method);
  for (const CopyMethod method : backend.route().copy_methods) {
    if (from_or_to_host ? method != plan.method : involves_host(method)) continue;
    // A copy engine cannot answer a message.
    if (plan.ping_pong && method == CopyMethod::engine) continue;
    plan.method = method;
    if (method != CopyMethod::only)
      planned.record.key.axes[keys::route] = name_in(method_names, method);
    const auto make = [&context, &backend, plan, away](Ranks& team) {
      return make_copy_trial(MpiRanks::of(team), backend, plan, context.seed, context.pinning,
                             away);
    };
    context.add_candidate(
        experiment, backend,
        {.steps = {planned}, .memory = Copies::need(backend.comm, plan), .make = make},
        {Work::copies, ranks});
  }
}

/// Copies of `bytes` from `source` to `target`, or for 0 bytes their ping-pong. Other ranks sit
/// out.
Experiment plan_pair(const Context& context, std::string title, int source, int target,
                     std::size_t bytes) {
  const bool ping_pong = bytes == 0;
  const std::size_t size = ping_pong ? ping_bytes : bytes;
  Experiment experiment = copy_experiment(context, std::move(title), size);
  const int rank = context.world.rank();
  if (std::min(source, target) < 0 || (rank != source && rank != target)) return experiment;
  experiment.colour = std::min(source, target);

  // In the pair's own team the lower rank is 0.
  const int from = source < target ? 0 : 1;
  const int peer = rank == source ? 1 - from : from;
  CopyPlan plan{.bytes = size, .slots = experiment.batch, .ping_pong = ping_pong, .first = from};
  if (ping_pong || rank == source) plan.targets = {peer};
  if (ping_pong || rank == target) plan.sources = {peer};

  const bool one_host = context.hosts.node_of()[source] == context.hosts.node_of()[target];
  PlannedCase planned{
      {.key = {"p2p",
               ping_pong ? "latency" : "copy",
               "",
               context.world.size(),
               context.world.nodes(),
               "uint8",
               size,
               {{keys::src, std::to_string(source)}, {keys::dst, std::to_string(target)}}},
       .participants = 2}};
  if (!ping_pong) {
    planned.record.facts[keys::bus_factor] = 1;
    const auto copied = static_cast<double>(rank == target ? size : 0);
    const double rate = context.network.port;
    planned.demand = one_host ? Demand{copied, copied}
                              : Demand{.link_us = 1e6 * static_cast<double>(size) / rate};
    if (!one_host && !std::isnan(rate)) planned.record.facts[keys::network_GBs] = rate / 1e9;
  }
  for (const Backend& backend : context.backends.present) {
    PlannedCase own = planned;
    own.record.facts[keys::peer_access] =
        backend.peer_access(context.world, rank == source ? target : source) ? 1 : 0;
    const bool one_domain =
        context.domain_of(backend)[source] == context.domain_of(backend)[target];
    if (const GpuLimits* limits = backend.gpu_limits;
        limits != nullptr && one_domain && !ping_pong) {
      own.record.facts.erase(keys::network_GBs);
      const double rate = limits->pair_rates[rank == source ? target : source];
      own.demand = {.link_us = 1e6 * static_cast<double>(size) / rate};
      if (!std::isnan(rate)) own.record.facts[keys::gpu_link_GBs] = rate / 1e9;
    }
    add_methods(context, experiment, backend, own, plan, std::array{source, target});
  }
  return experiment;
}

/// Copies between the host and each GPU. A host's GPUs take turns, since they may share a bus.
void plan_host_copies(const Context& context, const std::vector<std::uint64_t>& sizes,
                      std::vector<Experiment>& experiments) {
  const auto& backends = context.backends.present;
  if (std::none_of(backends.begin(), backends.end(), [](const auto& backend) {
        return involves_host(backend.route().copy_methods.back());
      })) {
    return;
  }
  const int rank = context.world.rank();
  const auto turns = context.world.all_gather(context.pinning.host().size());
  for (int turn = *std::max_element(turns.begin(), turns.end()); turn-- > 0;) {
    for (const std::size_t size : sizes) {
      Experiment& experiment = experiments.emplace_back(
          copy_experiment(context, "p2p host and GPU " + format_bytes(size), size));
      if (turn != context.pinning.host().rank()) continue;
      experiment.colour = rank;
      for (const CopyMethod method : {CopyMethod::host_to_device, CopyMethod::device_to_host}) {
        CaseRecord record = context.world_case("p2p", "copy");
        record.key.dtype = "uint8";
        record.key.size_bytes = size;
        record.key.axes[method == CopyMethod::host_to_device ? "dst" : keys::src] =
            std::to_string(rank);
        record.participants = 1;
        record.facts[keys::bus_factor] = 1;
        const CopyPlan plan{{0}, {0}, size, experiment.batch, false, 0, method};
        for (const auto& backend : backends)
          add_methods(context, experiment, backend, {record}, plan, {&rank, 1});
      }
    }
  }
}

void plan_matrix(const Context& context, std::vector<std::uint64_t> sizes, std::size_t peers,
                 std::vector<Experiment>& experiments) {
  const int ranks = context.world.size();
  const Tournament tournament(ranks);
  sizes.insert(sizes.begin(), 0);
  const auto add = [&](const std::string& who, int source, int target) {
    for (const std::size_t size : sizes) {
      const std::string title =
          fmt::format("p2p {} {}", who, size == 0 ? "latency" : format_bytes(size));
      experiments.push_back(plan_pair(context, title, source, target, size));
    }
  };
  // With an odd count each rank sits one round out, so meeting everyone takes a round more.
  for (const int round :
       tournament.sample(std::cmp_less(peers, ranks - 1) ? peers : ranks, context.seed)) {
    if (ranks > most_ranks_one_by_one) {
      const int rank = context.world.rank();
      const int partner = tournament.partner(rank, round);
      add(fmt::format("round {} up", round), std::min(rank, partner), std::max(rank, partner));
      add(fmt::format("round {} down", round), std::max(rank, partner), std::min(rank, partner));
      continue;
    }
    for (int source = 0; source < ranks; ++source) {
      const int target = tournament.partner(source, round);
      if (target >= 0) add(fmt::format("{} to {}", source, target), source, target);
    }
  }
}

/// A pattern with its CPUs on the `pass`th NUMA node of each host, or for -1 where they are.
Experiment plan_pattern(const Context& context, const PatternEdges& edges, std::size_t bytes,
                        int pass, int label) {
  Experiment experiment =
      copy_experiment(context, fmt::format("p2p {} {}", edges.name(), format_bytes(bytes)), bytes);
  experiment.optional = true;
  const int rank = context.world.rank();
  const bool too_few = edges.ranks < edges.least_ranks();
  const int members = too_few ? 1 : edges.members();
  const auto among_members = [&](std::span<const int> ranks) {
    return static_cast<std::size_t>(std::lower_bound(ranks.begin(), ranks.end(), members) -
                                    ranks.begin());
  };

  std::optional<CpuBinding> away;
  bool crowded = false;
  if (pass >= 0 && rank < members) {
    const Placement moved =
        context.pinning.placement_on(context.pinning.numa_nodes()[pass],
                                     among_members(context.hosts.members(context.hosts.node())));
    // On a host with one NUMA node the ranks are there already.
    if (context.pinning.numa_nodes().size() > 1)
      away = moved.bindings[context.pinning.host().rank()];
    crowded = away && moved.cores_shared && !context.pinning.placement().cores_shared;
  }
  crowded = !context.world.agree(!crowded);
  if (rank >= members) return experiment;
  experiment.colour = 0;

  CopyPlan plan{.bytes = bytes, .slots = experiment.batch};
  for (int step = 1; step < members; ++step) {
    if (edges.has((rank + members - step) % members, rank))
      plan.sources.push_back((rank + members - step) % members);
    if (edges.has(rank, (rank + step) % members)) plan.targets.push_back((rank + step) % members);
  }
  CaseRecord record = context.world_case("p2p", "pattern");
  record.key.dtype = "uint8";
  record.key.size_bytes = bytes;
  record.key.axes = {{keys::pattern, edges.name()}, {keys::numa, std::to_string(label)}};
  record.participants = members;
  record.facts[keys::edges] = static_cast<double>(edges.count());
  std::vector<int> ranks(members);
  std::iota(ranks.begin(), ranks.end(), 0);
  for (const Backend& backend : context.backends.present) {
    add_methods(context, experiment, backend, {record}, plan, ranks, away);
  }
  if (crowded) skip(experiment, "the NUMA node has fewer cores than the pattern has ranks");
  if (too_few)
    skip(experiment, fmt::format("the pattern needs at least {} ranks", edges.least_ranks()));
  return experiment;
}

std::vector<Pattern> choose_patterns(const Arguments& arguments, int ranks) {
  std::vector<std::string> names = arguments.list("--patterns");
  if (names.size() == 1 && lower(names[0]) == "all") return values_in(pattern_names);
  if (names.size() == 1 && lower(names[0]) == "none") return {};
  for (std::string& name : names) {
    if (lower(name) == PatternEdges{Pattern::ring, ranks}.name()) name = "ring";
  }
  return parse_names(pattern_names, names, "--patterns");
}

void plan_patterns(const Context& context, const std::vector<Pattern>& patterns, std::size_t bytes,
                   std::vector<Experiment>& experiments) {
  const std::vector<int> numa = context.pinning.numa_nodes();
  const auto counts = context.world.all_gather(numa.size());
  const auto passes = static_cast<int>(*std::min_element(counts.begin(), counts.end()));
  std::vector<int> labels;
  labels.reserve(passes);
  for (int pass = 0; pass < passes; ++pass)
    labels.push_back(context.world.all_gather(numa[pass])[0]);
  for (const Pattern pattern : patterns) {
    const PatternEdges edges{pattern, context.world.size()};
    bool placed = false;
    for (int pass = 0; pass < passes; ++pass) {
      experiments.push_back(plan_pattern(context, edges, bytes, pass, labels[pass]));
      const auto& candidates = experiments.back().candidates;
      placed =
          context.world.agree(candidates.empty() || candidates[0].skip_reason.empty()) || placed;
    }
    if (!placed && (passes == 0 || edges.ranks >= edges.least_ranks())) {
      experiments.push_back(plan_pattern(context, edges, bytes, -1, -1));
    }
  }
}

std::vector<Experiment> plan_p2p(const Arguments& arguments, const Context& context) {
  const auto sizes = arguments.counts("--sizes", 1, std::uint64_t{1} << 40U);
  const std::vector<Pattern> patterns = choose_patterns(arguments, context.world.size());
  const std::size_t peers = arguments.given("--peers")
                                ? arguments.count("--peers", 1, INT_MAX)
                                : std::max<std::size_t>(usual_pairs / context.world.size(), 16);
  std::vector<Experiment> experiments;
  if (context.world.size() < 2) {
    Experiment& lonely = experiments.emplace_back(Experiment{.title = "p2p"});
    context.add_candidates(lonely, [&](const Backend& /*backend*/) {
      return Candidate{
          .steps = {{context.world_case("p2p", "copy")}},
          .skip_reason = "a pair needs at least 2 ranks; start more with mpirun or srun"};
    });
  }
  plan_matrix(context, sizes, peers, experiments);
  plan_host_copies(context, sizes, experiments);
  plan_patterns(context, patterns, *std::max_element(sizes.begin(), sizes.end()), experiments);
  return experiments;
}

}  // namespace

Benchmark p2p_benchmark() {
  return {.name = "p2p",
          .summary = "Bandwidth and latency of every pair of ranks, and of concurrent patterns",
          .examples = {"mpirun -np 4 moebench p2p",
                       "srun -N64 moebench p2p --sizes 1M,16M --peers 8 --patterns ring,bisection"},
          .options = {{"--sizes", "LIST", "Bytes in a copy; patterns use the largest",
                       "1K,64K,1M,16M,256M"},
                      {"--patterns", "LIST",
                       "single, bidirectional, disjoint_pairs, ring, fanin, fanout, bisection, "
                       "all_pairs; or all, or none",
                       "all"},
                      {"--peers", "K",
                       "Measure each rank against up to K others [all, up to 256 ranks]"}},
          .plan = plan_p2p,
          .quick = {{"--sizes", "1K,64K,1M,16M"}, {"--peers", "4"}},
          .full = {}};
}

}  // namespace moebench
