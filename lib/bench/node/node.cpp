#include "bench/node/node.hpp"

#include "base/units.hpp"
#include "bench/benchmarks.hpp"
#include "bench/node/plan.hpp"

namespace moebench {
namespace {

/// Reads the state of the parts that `states` name. One that has vanished by then is lost.
Experiment state_experiment(const Context& context, std::span<const PartState> states,
                            const std::string& moment) {
  Experiment experiment{.title = "node state " + moment};
  for (const PartState& state : states) {
    CaseRecord record = part_case(context, "state", state.part);
    record.key.axes[keys::moment] = moment;
    for (const auto& [name, text] : state.identity) {
      if (!text.empty()) record.key.axes[keys::identity + name] = text;
    }
    experiment.candidates.push_back({.steps = {{std::move(record)}}});
  }
  experiment.survey = [&machine = context.pinning.machine()](
                          std::span<CaseRecord> cases, const Settings& /*settings*/, Heartbeat&) {
    if (cases.empty()) return;
    const std::vector<PartState> now = read_node_state(machine);
    for (CaseRecord& record : cases) {
      const auto state = std::ranges::find(now, record.key.axis(keys::part), &PartState::part);
      for (const auto& [name, value] : state != now.end() ? state->readings : Facts{{"lost", 1}})
        record.facts[keys::reading + name] = value;
      record.status = Status::ok;
    }
  };
  return experiment;
}

std::vector<Experiment> around(std::vector<Experiment> experiments, const Context& context,
                               const NodeEffort& effort) {
  std::vector<PartState> states;
  if (context.pinning.host().rank() == 0) states = read_node_state(context.pinning.machine());
  experiments.insert(experiments.begin(), {state_experiment(context, states, "before"),
                                           plan_part_tests(context, states, effort)});
  experiments.push_back(state_experiment(context, states, "after"));
  return experiments;
}

std::vector<Experiment> plan_node(const Arguments& arguments, const Context& context) {
  const double duration =
      arguments.given("--duration") ? parse_seconds(arguments.text("--duration"), "--duration") : 0;
  std::vector<Experiment> experiments =
      around({}, context, {.samples = 15, .burn_in_seconds = duration, .every_gpu = true});
  const std::optional<System> system = stated_system(context);
  if (system && context.pinning.host().rank() == 0) {
    experiments[0].candidates[0].steps[0].record.facts[keys::reading + std::string("system_gpus")] =
        system->gpus_per_node;
  }
  return experiments;
}

}  // namespace

std::vector<Experiment> with_node_checks(std::vector<Experiment> experiments,
                                         const Context& context) {
  return around(std::move(experiments), context, {.samples = 3});
}

Option prometheus_option() {
  return {"--prometheus", "FILE",
          "Also write the verdicts and rates for node_exporter's textfile collector"};
}

Benchmark node_benchmark() {
  return {.name = "node",
          .summary = "Check each node's memory, processors, GPUs and ports; exit 1 on a finding",
          .examples = {"moebench node --prometheus /var/lib/prometheus/node-exporter/moebench.prom",
                       "srun -N64 --exclusive --cpu-bind=none moebench node --duration 10m"},
          .options = {{"--duration", "TIME",
                       "Also keep all processors and GPUs busy with checked work for this long"},
                      prometheus_option()},
          .plan = plan_node,
          .in_suite = false,
          .communicates = false,
          .threads = true,
          .exits_on_findings = true};
}

}  // namespace moebench
