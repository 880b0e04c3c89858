#include "bench/context.hpp"

#include <algorithm>
#include <cmath>

#include "record/keys.hpp"

namespace moebench {
namespace {

Support support_for(const RouteInfo& route, Work work) {
  if (work == Work::layer)
    return route.adapter ? Support::none : std::min(route.moe, Support::by_host);
  return work == Work::moe ? route.moe : work == Work::copies ? route.copies : route.collectives;
}

/// Whether the ranks are all on one node, as the route sees nodes.
bool on_one_node(const Context& context, const Backend& backend, std::span<const int> ranks) {
  const std::span<const int> node_of =
      backend.joins_hosts() ? context.domain_of(backend) : context.world.node_of();
  if (ranks.empty()) return std::ranges::max(node_of) == 0;
  return std::ranges::all_of(ranks, [&](int rank) { return node_of[rank] == node_of[ranks[0]]; });
}

Launch launch_for(const Backend& backend, Usage usage, bool one_node) {
  const Support support = support_for(backend.route(), usage.work);
  const bool queued =
      usage.work != Work::waiting &&
      (support == Support::queued || (support == Support::queued_on_one_node && one_node));
  // NCCL would keep a graph's peer memory registered after it is freed.
  const bool mixed = backend.route().peer_memory && usage.work == Work::copies && !one_node;
  return {.gated = queued, .graph = queued && backend.graph && !mixed};
}

/// Adds what a case on GPUs must say of how it was made.
void label_gpu_case(CaseRecord& record, const Backend& backend, Usage usage, bool one_node,
                    Launch launch) {
  const RouteInfo& route = backend.route();
  const bool collective = usage.work == Work::collective || usage.work == Work::waiting;
  const bool handed_over = collective && !one_node && !route.between_nodes.empty();
  const RouteInfo& used =
      handed_over ? *std::ranges::find(routes(), route.between_nodes, &RouteInfo::name) : route;
  record.key.axes[keys::graph] = launch.graph ? "1" : "0";
  if (backend.options.blocks > 0)
    record.key.axes[keys::blocks] = std::to_string(backend.comm.workers());
  if (backend.options.register_buffers && collective && used.registers_buffers)
    record.key.axes[keys::register_buffers] = "1";

  const auto note = [&](const std::string& text) {
    if (!text.empty()) record.note += (record.note.empty() ? "" : "; ") + text;
  };
  if (!launch.gated && usage.work != Work::waiting)
    note("the host takes part, so the time includes launching");
  if (!launch.gated) note(route.launch_note);
  if (backend.graph && !launch.graph) note("not a graph");
  if (handed_over) note("a collective over several nodes runs as on " + used.name);
  if (usage.work == Work::waiting && route.collectives == Support::by_host)
    note("MPI knows no streams, so starting a call blocks the host");
}

}  // namespace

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

std::size_t Context::batch_for(std::size_t bytes) const {
  std::size_t batch = moebench::batch_for(bytes);
  for (const Backend& backend : backends.present) {
    // A GPU's batch waits behind a gate, and CUDA queues only so many launches. On a shared GPU,
    // each wait for a peer lasts a time slice of milliseconds.
    if (backend.gpu_limits != nullptr)
      batch = std::min<std::size_t>(batch, backend.gpu_limits->shared ? 4 : 64);
  }
  return batch;
}

std::span<const int> Context::domain_of(const Backend& backend) const {
  return backend.gpu_limits != nullptr && !backend.gpu_limits->domain_of.empty()
             ? backend.gpu_limits->domain_of
             : hosts.node_of();
}

void Context::add_candidate(Experiment& experiment, const Backend& backend, Candidate candidate,
                            Usage usage) const {
  const RouteInfo& route = backend.route();
  if (support_for(route, usage.work) == Support::none)
    candidate.skip_reason = "the route does not offer this";
  const bool one_node = on_one_node(*this, backend, usage.ranks);
  candidate.launch = launch_for(backend, usage, one_node);
  candidate.for_each_case([&](CaseRecord& record) {
    record.key.backend = route.name;
    record.facts[keys::baseline] = !route.baseline ? 0 : route.on_gpu ? 2 : 1;
    record.facts[keys::peer_memory] = route.peer_memory ? 1 : 0;
    record.facts[keys::gpu_memory] = route.on_gpu ? 1 : 0;
    if (usage.work == Work::moe) record.facts[keys::workers] = backend.comm.workers();
    if (route.on_gpu) label_gpu_case(record, backend, usage, one_node, candidate.launch);
  });
  if (const GpuLimits* limits = backend.gpu_limits) {
    for (PlannedCase& step : candidate.steps) step.demand = on_gpu(step.demand, *limits);
  }
  experiment.candidates.push_back(std::move(candidate));
}

void Context::add_candidates(Experiment& experiment,
                             const std::function<Candidate(const Backend&)>& candidate_for,
                             Usage usage) const {
  for (const auto& backend : backends.present)
    add_candidate(experiment, backend, candidate_for(backend), usage);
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
      skipped.key.backend = backend.route.name;
      skipped.participants = 1;
      absent.candidates.push_back({.steps = {{skipped}}, .skip_reason = backend.reason});
    }
  }
  return absent;
}

}  // namespace moebench
