#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <map>

#include "base/coll_op.hpp"
#include "base/files.hpp"
#include "base/units.hpp"
#include "commands.hpp"
#include "plan_options.hpp"
#include "predict/collective_plan.hpp"
#include "predict/prediction.hpp"
#include "predict/run_curves.hpp"
#include "record/run_directory.hpp"

namespace moebench {
namespace {

struct Answer {
  OrderedJson json;
  std::string text;
};

Answer plan_collectives(const Arguments& arguments, const System& system) {
  const std::vector<CollOp> ops = read_planned_ops(arguments, system);
  const std::string library = read_library(arguments, system, ops);
  const auto sizes = arguments.counts("--sizes", 1, std::uint64_t{1} << 40U);
  const auto domain = static_cast<std::size_t>(system.gpus_per_nvlink_domain);
  std::vector<PlannedCollective> planned;
  for (const CollOp op : ops) {
    for (const std::size_t ranks : arguments.counts("--ranks", 2, most_planned_ranks)) {
      for (const std::size_t size : sizes) {
        const CollectiveCall call{op, ranks, ceil_div(ranks, domain), static_cast<double>(size)};
        planned.push_back({call, predict_collective(system, call, library)});
      }
    }
  }
  return {collectives_json(planned, system), collectives_text(planned, system)};
}

/// Workloads that differ only in their layer of the routing file. The first is labelled for all.
std::vector<std::vector<Workload>> by_layers(const Arguments& arguments,
                                             const std::vector<Workload>& workloads) {
  std::vector<std::vector<Workload>> groups;
  std::map<std::tuple<std::array<std::size_t, 5>, Dtype>, std::size_t> places;
  for (Workload workload : workloads) {
    override_feed_forward(arguments, workload.feed_forward);
    const MoeShape& shape = workload.shape;
    const auto [place, is_new] = places.insert(
        {{{workload.tokens, shape.hidden, shape.topk, shape.experts, workload.model_experts},
          shape.dtype},
         groups.size()});
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(std::move(workload));
  }
  for (std::vector<Workload>& layers : groups) {
    if (layers.size() == 1) continue;
    std::vector<std::string> words = split(layers[0].routing, ' ');
    for (const Workload& layer : layers) {
      const std::vector<std::string> own = split(layer.routing, ' ');
      std::erase_if(words, [&](const auto& word) { return std::ranges::count(own, word) == 0; });
    }
    layers[0].routing = join(words, " ") + " layer=all";
  }
  return groups;
}

std::vector<PlanEntry> plan_entries(const Arguments& arguments, std::size_t ranks_per_node) {
  const auto seed = arguments.count("--seed", 0, std::numeric_limits<std::uint64_t>::max());
  const std::vector<MoeRoute> routes = read_moe_routes(arguments);
  std::vector<std::vector<int>> clusters;
  for (const std::size_t ranks : arguments.counts("--ranks", 1, most_planned_ranks)) {
    std::vector<int>& node_of = clusters.emplace_back(ranks);
    for (std::size_t i = 0; i < ranks; ++i) node_of[i] = static_cast<int>(i / ranks_per_node);
  }
  Warnings warnings;
  const auto workloads = make_workloads_for_each(arguments, clusters, seed, &warnings);
  for (const std::string& warning : warnings)
    fmt::print(stderr, "moebench: warning: {}\n", warning);
  for (std::size_t i = 0; i < clusters.size(); ++i) {
    for (const Workload& workload : workloads[i]) check_plan_size(workload, clusters[i].size());
  }
  std::vector<PlanEntry> entries;
  for (std::size_t i = 0; i < clusters.size(); ++i) {
    const std::size_t ranks = clusters[i].size();
    for (const std::vector<Workload>& layers : by_layers(arguments, workloads[i])) {
      for (const MoeRoute route : routes) {
        entries.push_back({layers[0], ranks, ceil_div(ranks, ranks_per_node),
                           plan_layers(layers, clusters[i], route, arguments.given("--system")),
                           arguments.given("--route") ? std::optional(route) : std::nullopt});
      }
    }
  }
  return entries;
}

Answer plan_moe(const Arguments& arguments, const System& system) {
  const auto ranks_per_node = static_cast<std::size_t>(system.gpus_per_nvlink_domain);
  const LinkRates rates{system.nvlink_GBps * 1e9, system.network_GBps * 1e9};
  if (!arguments.given("--system")) {
    const std::vector<PlanEntry> entries = plan_entries(arguments, ranks_per_node);
    return {plan_json(entries, rates), plan_tables(entries, rates, ranks_per_node)};
  }
  const Deployment deployment{system, read_library(arguments, system, {}),
                              read_reserve(arguments, system)};
  const std::vector<PlanEntry> entries = plan_entries(arguments, ranks_per_node);
  const std::vector<Prediction> predictions = make_predictions(entries, deployment);
  Answer answer{plan_json(entries, rates), prediction_text(predictions, deployment)};
  add_predictions(answer.json, predictions, deployment);
  return answer;
}

ExitStatus run_plan(const Arguments& arguments, const std::string& /*command_line*/) {
  refuse_idle_options(arguments);
  const System system = read_planned_system(arguments);
  const std::filesystem::path out = named_run(arguments);
  if (!out.empty()) require_unused(out);
  const Answer answer =
      arguments.given("--op") ? plan_collectives(arguments, system) : plan_moe(arguments, system);
  const std::string json = dump_json(answer.json);
  if (!out.empty()) {
    require_writable_folder(out, "--out");
    replace_file(out / "plan.json", json);
    replace_file(out / "plan.txt", answer.text);
  }
  std::fputs((arguments.given("--json") ? json : answer.text).c_str(), stdout);
  return ExitStatus::success;
}

}  // namespace

Command plan_command() {
  return {"plan",
          "Predict MoE layers and collectives on any cluster, and recommend a size, without MPI",
          {"moebench plan --model deepseek-v3 --dtype fp8 --system h100-sxm --ranks 8:256",
           "moebench plan --op allreduce --sizes 8:8G --ranks 4,32 --system b200-sxm --json",
           "moebench plan --system my-run --ranks 256 --out plan",
           "moebench plan --ranks 2:64 --route alltoall,allgather",
           "moebench plan --model olmoe --routing counts.csv --layer all --redundant-experts 16"},
          plan_options(),
          run_plan};
}

}  // namespace moebench
