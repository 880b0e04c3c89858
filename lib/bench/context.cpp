#include "bench/context.hpp"

#include <algorithm>
#include <cmath>

namespace moebench {

Demand on_gpu(const Demand& demand, const GpuLimits& limits) {
  const double links_us = demand.peer_bytes > 0 ? 1e6 * demand.peer_bytes / limits.link_rate : 0;
  if (std::isnan(demand.link_us) || std::isnan(links_us)) return {.link_us = NAN};
  const double uncached = demand.read_bytes + demand.written_bytes - limits.cache_bytes;
  return {.link_us =
              std::fmax(std::max(demand.link_us, links_us), 1e6 * uncached / limits.memory_rate)};
}

CaseRecord Context::world_case(std::string benchmark, std::string op) const {
  return {.key = {.benchmark = std::move(benchmark),
                  .op = std::move(op),
                  .ranks = world.size(),
                  .nodes = world.nodes()},
          .participants = world.size()};
}

void Context::add_candidate(Experiment& experiment, const Backend& backend, Candidate candidate,
                            Usage usage) const {
  const Manner manner = backend.manner(usage);
  candidate.launch = manner.launch;
  candidate.for_each_case([&](CaseRecord& record) {
    record.key.backend = backend.name();
    record.key.axes.insert(manner.axes.begin(), manner.axes.end());
    for (const auto& [name, value] : manner.facts) record.facts[name] = value;
    if (!manner.note.empty()) record.note += (record.note.empty() ? "" : "; ") + manner.note;
  });
  if (const GpuLimits* limits = backend.gpu_limits()) {
    for (PlannedCase& step : candidate.steps) step.demand = on_gpu(step.demand, *limits);
  }
  experiment.candidates.push_back(std::move(candidate));
}

void Context::add_candidates(Experiment& experiment,
                             const std::function<Candidate(const Backend&)>& candidate_for,
                             Usage usage) const {
  for (const auto& backend : backends.present)
    add_candidate(experiment, *backend, candidate_for(*backend), usage);
}

void skip(Experiment& experiment, const std::string& reason) {
  for (Candidate& candidate : experiment.candidates) candidate.skip_reason = reason;
}

void admit(std::span<Experiment> experiments, const MemoryBudget& memory) {
  std::vector<MemoryNeed> needs;
  for (const Experiment& experiment : experiments) needs.push_back(experiment.memory());
  const std::vector<std::string> shortages = memory.shortages(needs);
  for (std::size_t i = 0; i < experiments.size(); ++i) {
    Experiment& experiment = experiments[i];
    if (shortages[i].empty()) continue;
    const std::string reason = fmt::format("{}; lower {}, or run one --backend at a time",
                                           shortages[i], experiment.size_options);
    if (!experiment.optional) throw InputError("{} {}", experiment.title, reason);
    skip(experiment, reason);
  }
}

void require_something(std::span<const Experiment> experiments, MpiRanks& world) {
  bool idle = true;
  std::string reason;
  for (const Experiment& experiment : experiments) {
    for (const Candidate& candidate : experiment.candidates) {
      idle = idle && !candidate.skip_reason.empty();
      if (reason.empty()) reason = candidate.skip_reason;
    }
  }
  if (world.agree(idle)) throw InputError("there is nothing to measure: {}", reason);
}

Experiment absent_backends(std::span<const Experiment> planned, const Context& context) {
  Experiment absent{.title = "absent back ends"};
  if (context.world.rank() != 0) return absent;
  std::vector<std::pair<std::string, std::string>> operations;
  for (const CaseRecord& record : planned_cases(planned)) {
    const std::pair operation(record.key.benchmark, record.key.op);
    if (std::find(operations.begin(), operations.end(), operation) != operations.end()) continue;
    operations.push_back(operation);
    for (const Backends::Absent& backend : context.backends.absent) {
      CaseRecord skipped = context.world_case(operation.first, operation.second);
      skipped.key.backend = backend.name;
      skipped.participants = 1;
      absent.candidates.push_back({.steps = {{skipped}}, .skip_reason = backend.reason});
    }
  }
  return absent;
}

}  // namespace moebench
