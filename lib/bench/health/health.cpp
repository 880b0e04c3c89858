#include <algorithm>
#include <climits>
#include <set>

#include "base/units.hpp"
#include "bench/benchmarks.hpp"
#include "bench/health/links.hpp"
#include "bench/health/load.hpp"
#include "bench/health/schedule.hpp"
#include "bench/node/node.hpp"

namespace moebench {
namespace {

enum class HealthPart { node, load };

constexpr auto health_part_names =
    std::to_array<Name<HealthPart>>({{HealthPart::node, "node"}, {HealthPart::load, "load"}});

std::set<HealthPart> skipped_parts(const Arguments& arguments) {
  std::set<HealthPart> parts;
  if (!arguments.given("--skip")) return parts;
  for (const std::string& name : split(arguments.text("--skip"), ','))
    parts.insert(parse_name(health_part_names, name, "--skip"));
  return parts;
}

/// Where a direct route hands over to its library, testing both would add nothing.
bool repeats_another(const Backend& backend, const Backends& backends, int peer) {
  if (backend.joins_hosts() && backend.crosses_by_nvlink(peer)) return false;
  return std::ranges::count(backends.present, backend.route().between_nodes, &Backend::name) > 0;
}

HealthSchedule schedule_for(const Arguments& arguments, const Context& context) {
  std::vector<std::vector<int>> nodes;
  nodes.reserve(context.world.nodes());
  for (int node = 0; node < context.world.nodes(); ++node)
    nodes.emplace_back(context.world.members(node).begin(), context.world.members(node).end());
  const std::size_t peers =
      arguments.given("--peers") ? arguments.count("--peers", 1, INT_MAX) : INT_MAX;
  return {std::move(nodes), peers, context.seed};
}

std::vector<Experiment> plan_health(const Arguments& arguments, const Context& context) {
  const auto sizes = arguments.counts("--sizes", 1, std::uint64_t{1} << 40U);
  const std::uint64_t largest = *std::max_element(sizes.begin(), sizes.end());
  const double duration =
      arguments.given("--duration") ? parse_seconds(arguments.text("--duration"), "--duration") : 0;
  const HealthSchedule schedule = schedule_for(arguments, context);
  const std::set<HealthPart> skipped = skipped_parts(arguments);
  const std::vector<std::string> switches = switches_of_nodes(
      context,
      arguments.given("--topology") ? std::optional(arguments.text("--topology")) : std::nullopt);
  if (context.world.size() < 2) {
    Experiment lonely{.title = "health"};
    context.add_candidates(lonely, [&](const Backend& /*backend*/) {
      return Candidate{
          .steps = {{context.world_case("health", "copy")}},
          .skip_reason = "a link needs at least 2 ranks; start more with mpirun or srun"};
    });
    return {lonely};
  }

  const LinkPlanner planner(context);
  const int local = context.world.local_rank(context.world.rank());
  std::vector<Experiment> experiments;
  for (int round = 0; round < schedule.rounds(); ++round) {
    const int peer = schedule.partner(context.world.node(), local, round);
    for (const std::uint64_t size : sizes) {
      // Small copies show a slow rank or node, for which a few of its links are enough.
      if (size < largest && !schedule.is_early(round)) continue;
      Experiment& experiment = experiments.emplace_back(
          planner.experiment(fmt::format("health round {} {}", round, format_bytes(size)), size));
      for (const Backend& backend : context.backends.present) {
        if (peer >= 0 && context.backends.is_first(backend) &&
            !(schedule.crosses_nodes(round) && repeats_another(backend, context.backends, peer)))
          planner.add(experiment, backend, peer, size);
      }
    }
  }
  if (arguments.given("--expect")) expect(arguments.text("--expect"), experiments, context);

  const std::vector<Cut> cuts =
      skipped.contains(HealthPart::load) ? std::vector<Cut>() : cuts_of(switches);
  for (const Cut& cut : cuts) experiments.push_back(plan_bisection(planner, cut, largest));
  for (Experiment& experiment : experiments)
    experiment.soak_seconds = duration / static_cast<double>(experiments.size());
  for (const Cut& cut : cuts) experiments.push_back(plan_latency(planner, cut, largest));
  if (skipped.contains(HealthPart::node)) return experiments;
  return with_node_checks(std::move(experiments), context);
}

}  // namespace

Benchmark health_benchmark() {
  return {
      .name = "health",
      .summary =
          "Find bad nodes, links and switches, and say what to drain; exit 1 if there are any",
      .examples = {"srun -N64 moebench health --expect 400Gb/s",
                   "mpirun -np 8 moebench health --expect last-month --duration 10m"},
      .options =
          {{"--duration", "TIME", "Also soak the links with checked copies for this long"},
           {"--expect", "RATE|RUN",
            "A link's line rate (400Gb/s), its payload each way (20GB/s), or a run to match"},
           {"--sizes", "LIST", "Bytes in a copy; every pair gets the largest", "64K,16M"},
           {"--peers", "K", "Test each node, or rank, against up to K others [all]"},
           {"--topology", "FILE", "Slurm's topology.conf [the switches in Slurm's variables]"},
           {"--skip", "LIST", "Leave out node, the checks of each node, or load, the loaded phase"},
           prometheus_option()},
      .plan = plan_health,
      // Suite puts the checks of the nodes around all benchmarks.
      .quick = {{"--sizes", "64K,2M"}, {"--peers", "7"}, {"--skip", "node"}},
      .full = {{"--peers", "32"}, {"--skip", "node"}},
      .follow_up = plan_retests,
      .exits_on_findings = true,
      // Each rank's traffic to other nodes must pass its own NIC, not a neighbour's or NVLink.
      .gpu_variables = {{"NCCL_PXN_DISABLE", "1"}, {"NCCL_MNNVL_ENABLE", "0"}}};
}

}  // namespace moebench
