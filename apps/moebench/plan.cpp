#include <cstdio>
#include <limits>

#include "base/units.hpp"
#include "commands.hpp"
#include "predict/plan.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_ranks = 65536;

ExitStatus run_plan(const Arguments& arguments, const std::string& /*command_line*/) {
  const std::size_t ranks_per_node = arguments.count("--ranks-per-node", 1, most_ranks);
  const LinkRates rates{parse_rate(arguments.text("--intra-node"), "--intra-node"),
                        parse_rate(arguments.text("--inter-node"), "--inter-node")};
  const auto seed = arguments.count("--seed", 0, std::numeric_limits<std::uint64_t>::max());
  const std::vector<MoeRoute> routes = read_moe_routes(arguments);
  std::vector<std::vector<int>> clusters;
  for (const std::size_t ranks : arguments.counts("--ranks", 1, most_ranks)) {
    std::vector<int>& node_of = clusters.emplace_back(ranks);
    for (std::size_t i = 0; i < ranks; ++i) node_of[i] = static_cast<int>(i / ranks_per_node);
  }
  const auto workloads = make_workloads_for_each(arguments, clusters, seed);
  for (std::size_t i = 0; i < clusters.size(); ++i) {
    for (const Workload& workload : workloads[i]) check_plan_size(workload, clusters[i].size());
  }
  std::vector<PlanEntry> cases;
  for (std::size_t i = 0; i < clusters.size(); ++i) {
    const std::size_t ranks = clusters[i].size();
    for (const Workload& workload : workloads[i]) {
      for (const MoeRoute route : routes) {
        cases.push_back({workload, ranks, ceil_div(ranks, ranks_per_node),
                         make_plan(workload, clusters[i], route),
                         arguments.given("--route") ? std::optional(route) : std::nullopt});
      }
    }
  }
  const std::string report = arguments.given("--json") ? plan_json(cases, rates)
                                                       : plan_tables(cases, rates, ranks_per_node);
  std::fputs(report.c_str(), stdout);
  return ExitStatus::success;
}

}  // namespace

Command plan_command() {
  std::vector<Option> options{
      {"--ranks", "LIST", "Expert-parallel sizes to compare", "8:64"},
      {"--ranks-per-node", "N", "Ranks that share the fast link; the last node may have fewer",
       "8"},
      {"--intra-node", "RATE", "The link inside a node, for each rank and direction", "200GB/s"},
      {"--inter-node", "RATE", "The network, for each rank and direction", "400Gb/s"}};
  for (Option& option : workload_options()) options.push_back(std::move(option));
  options.push_back(route_option());
  options.push_back({"--seed", "N", "Seed of the routing", "1"});
  options.push_back({"--json", "", "Print a JSON list in place of the tables"});
  return {"plan",
          "Work out MoE traffic, memory and link-bound time for any cluster, without MPI",
          {"moebench plan --model deepseek-v3 --dtype fp8 --ranks 8:256",
           "moebench plan --ranks 72,144 --ranks-per-node 72 --intra-node 900GB/s --json",
           "moebench plan --ranks 2:64 --route alltoall,allgather",
           "moebench plan --model olmoe --routing counts.csv --layer worst --redundant-experts 16"},
          options,
          run_plan};
}

}  // namespace moebench
