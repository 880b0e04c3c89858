#include "bench/health_links.hpp"

#include <algorithm>

#include "bench/p2p_trial.hpp"
#include "core/random.hpp"

namespace moebench {

LinkPlanner::LinkPlanner(const Site& site) : site_(site) {
  Spot own{0, site.seating.seat().numa};
  for (const int cpu : site.seating.seat().cpus) own.cpus = seed_from(own.cpus, cpu);
  spots_ = site.world.all_gather(own);
}

Experiment LinkPlanner::experiment(std::string title, std::size_t bytes) const {
  Experiment experiment = copy_experiment(site_, std::move(title), bytes);
  experiment.samples = 7;
  return experiment;
}

CaseRecord& LinkPlanner::add(Experiment& experiment, const Backend& backend, int peer,
                             std::size_t bytes) const {
  const Site& site = site_;
  const int rank = site.world.rank();
  experiment.colour = std::min(rank, peer);
  CaseRecord record = site.world_case("health", "copy");
  record.key.dtype = "uint8";
  record.key.size_bytes = bytes;
  record.key.axes = {{"src", std::to_string(std::min(rank, peer))},
                     {"dst", std::to_string(std::max(rank, peer))}};
  record.participants = 2;
  record.facts["bus_factor"] = 1;

  const bool one_host = site.hosts.node_of()[peer] == site.hosts.node();
  LinkTraits traits{.network = site.world.node_of()[peer] != site.world.node(),
                    .same_cpus = spots_[rank].cpus == spots_[peer].cpus,
                    .other_numa = one_host && spots_[rank].numa != spots_[peer].numa};
  if (const GpuLimits* limits = backend.gpu_limits(); limits != nullptr && !traits.network) {
    // Between the GPUs of a node the links matter, and the CPUs only where there is none.
    if (limits->pair_rates[peer] > 0) traits = {.gpu_link_gbs = limits->pair_rates[peer] / 1e9};
    if (!backend.peer_access(site.world, rank, peer)) record.facts[no_access_fact] = 1;
  }
  traits.store(record.facts);

  // In the pair's own team the lower rank is 0.
  const int other = rank < peer ? 1 : 0;
  const CopyPlan plan{
      .sources = {other},
      .targets = {other},
      .bytes = bytes,
      .slots = experiment.batch,
      .route = backend.copy_routes().size() > 1 ? CopyRoute::engine : CopyRoute::only};
  const auto make = [&site, &backend, plan](Ranks& team) {
    return make_copy_trial(Communicator::of(team), backend, plan, site.seed, site.seating, {});
  };
  site.add_contender(experiment, backend,
                     {.steps = {{record}},
                      .memory = backend.copies_need(plan, traits.network ? 1 : 2),
                      .make = make},
                     {Work::copies, !traits.network});
  return experiment.contenders.back().steps[0].record;
}

LinkKind kind_of(const CaseRecord& record) {
  return {record.key.backend, record.key.size_bytes, LinkTraits::from(record.facts)};
}

}  // namespace moebench
