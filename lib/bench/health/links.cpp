#include "bench/health/links.hpp"

#include <algorithm>
#include <array>

#include "base/random.hpp"
#include "bench/p2p/trial.hpp"
#include "record/keys.hpp"

namespace moebench {

LinkPlanner::LinkPlanner(const Context& context) : context_(context), wiring_(context) {
  Spot own{0, context.pinning.binding().numa};
  for (const int cpu : context.pinning.binding().cpus) own.cpus = seed_from(own.cpus, cpu);
  spots_ = context.world.all_gather(own);
}

Experiment LinkPlanner::experiment(std::string title, std::size_t bytes) const {
  Experiment experiment = copy_experiment(context_, std::move(title), bytes);
  experiment.samples = 7;
  return experiment;
}

CaseRecord LinkPlanner::pair_case(std::string op, const Backend& backend, int peer,
                                  std::size_t bytes) const {
  const Context& context = context_;
  const int rank = context.world.rank();
  CaseRecord record = context.world_case("health", std::move(op));
  record.key.dtype = "uint8";
  record.key.size_bytes = bytes;
  record.key.axes = {{keys::src, std::to_string(std::min(rank, peer))},
                     {keys::dst, std::to_string(std::max(rank, peer))}};
  record.participants = 2;
  record.facts[keys::bus_factor] = 1;

  const bool one_host = context.hosts.node_of()[peer] == context.hosts.node();
  LinkTraits traits{.network = context.world.node_of()[peer] != context.world.node(),
                    .same_cpus = spots_[rank].cpus == spots_[peer].cpus,
                    .other_numa = one_host && spots_[rank].numa != spots_[peer].numa};
  if (const GpuLimits* limits = backend.gpu_limits; limits != nullptr && !traits.network) {
    // Between the GPUs of a node the links matter, and the CPUs only where there is none.
    if (limits->pair_rates[peer] > 0) traits = {.gpu_link_gbs = limits->pair_rates[peer] / 1e9};
    if (!backend.peer_access(context.world, peer)) record.facts[keys::no_peer_access] = 1;
  }
  if (backend.crosses_by_nvlink(peer)) traits = {.network = true, .nvlink = true};
  traits.store(record.facts);
  wiring_.describe(backend, peer, record.facts);
  return record;
}

CaseRecord& LinkPlanner::add(Experiment& experiment, const Backend& backend, int peer,
                             std::size_t bytes) const {
  const Context& context = context_;
  const int rank = context.world.rank();
  experiment.colour = std::min(rank, peer);
  const CaseRecord record = pair_case("copy", backend, peer, bytes);
  const CopyPlan plan = exchange_with(context, backend, peer, bytes, experiment.batch);
  const auto make = [&context, &backend, plan](Ranks& team) {
    return make_copy_trial(MpiRanks::of(team), backend, plan, context.seed, context.pinning, {});
  };
  context.add_candidate(
      experiment, backend,
      {.steps = {{record}}, .memory = Copies::need(backend.comm, plan), .make = make},
      {Work::copies, std::array{rank, peer}});
  return experiment.candidates.back().steps[0].record;
}

CopyPlan exchange_with(const Context& context, const Backend& backend, int peer, std::size_t bytes,
                       std::size_t slots) {
  // In the pair's own team the lower rank is 0.
  const int other = context.world.rank() < peer ? 1 : 0;
  return {.sources = {other},
          .targets = {other},
          .bytes = bytes,
          .slots = slots,
          .method = backend.route().copy_methods.front()};
}

LinkKind kind_of(const CaseRecord& record) {
  return {record.key.backend, record.key.size_bytes, LinkTraits::from(record.facts)};
}

}  // namespace moebench
