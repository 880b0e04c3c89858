#include "topology/placement.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "base/blocks.hpp"

namespace moebench {
namespace {

using Cpus = std::vector<int>;

bool overlap(const Cpus& some, const Cpus& sorted) {
  return std::ranges::any_of(some,
                             [&](int cpu) { return std::ranges::binary_search(sorted, cpu); });
}

Cpus united(std::span<const Cpus> sets) {
  std::set<int> all;
  for (const Cpus& set : sets) all.insert(set.begin(), set.end());
  return {all.begin(), all.end()};
}

/// The allowed cores of one NUMA node, or those of one package that have no node.
struct Domain {
  std::vector<Cpus> cores;
  Cpus cpus;
  bool has_memory = false;
  std::size_t ranks = 0;
};

std::vector<Domain> find_domains(const Machine& machine, const Cpus& allowed) {
  std::map<std::pair<int, int>, Domain> by_place;
  for (Cpus core : machine.cores) {
    std::erase_if(core, [&](int cpu) { return !overlap({cpu}, allowed); });
    if (core.empty()) continue;
    const int numa = sole_numa_node(machine, core);
    int package_id = -1;
    for (const Package& package : machine.packages) {
      if (numa < 0 && overlap(core, package.cpus)) package_id = package.id;
    }
    Domain& domain = by_place[{package_id, numa}];
    domain.cores.push_back(std::move(core));
    for (const NumaNode& node : machine.numa_nodes) {
      if (node.id == numa) domain.has_memory = node.memory_bytes > 0;
    }
  }
  std::vector<Domain> domains;
  for (auto& [place, domain] : by_place) {
    domain.cpus = united(domain.cores);
    domains.push_back(std::move(domain));
  }
  return domains;
}

/// A GPU for each rank, or null. Each round assigns every GPU once, first to the ranks near one.
std::vector<const PciDevice*> assign_gpus(const Machine& machine, std::span<const Cpus> ranks) {
  std::vector<const PciDevice*> assigned(ranks.size());
  const std::size_t round = machine.gpus.size();
  for (std::size_t first = 0; round > 0 && first < ranks.size(); first += round) {
    std::vector<const PciDevice*> left;
    left.reserve(round);
    for (const PciDevice& gpu : machine.gpus) left.push_back(&gpu);
    for (const bool near_only : {true, false}) {
      for (std::size_t rank = first; rank < std::min(first + round, ranks.size()); ++rank) {
        if (assigned[rank] != nullptr) continue;
        const auto gpu = std::ranges::find_if(left, [&](const PciDevice* candidate) {
          return !near_only || overlap(ranks[rank], candidate->cpus);
        });
        if (gpu == left.end()) continue;
        assigned[rank] = *gpu;
        left.erase(gpu);
      }
    }
  }
  return assigned;
}

/// Counts a rank into the best of `choices`: a free core matters most, then local memory.
Domain* join_emptiest(const std::vector<Domain*>& choices) {
  const auto load = [](const Domain* domain) {
    return std::tuple(domain->ranks / domain->cores.size(), !domain->has_memory, domain->ranks);
  };
  Domain* best =
      *std::ranges::min_element(choices, [&](auto* a, auto* b) { return load(a) < load(b); });
  ++best->ranks;
  return best;
}

/// Each rank's domain: by its GPU while that crowds no core needlessly, else in even blocks.
std::vector<Domain*> choose_domains(std::vector<Domain>& domains,
                                    std::span<const PciDevice* const> gpus) {
  std::vector<Domain*> all;
  std::size_t cores = 0;
  for (Domain& domain : domains) {
    all.push_back(&domain);
    cores += domain.cores.size();
  }
  const std::size_t ranks_per_core = ceil_div(gpus.size(), std::max<std::size_t>(cores, 1));
  std::vector<Domain*> chosen(gpus.size());
  for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
    if (gpus[rank] == nullptr) continue;
    std::vector<Domain*> near = all;
    std::erase_if(near, [&](const Domain* domain) {
      return domain->ranks >= ranks_per_core * domain->cores.size() ||
             !overlap(domain->cpus, gpus[rank]->cpus);
    });
    if (!near.empty() && near != all) chosen[rank] = join_emptiest(near);
  }
  std::vector<Domain*> rest(std::ranges::count(chosen, nullptr));
  for (Domain*& domain : rest) domain = join_emptiest(all);
  std::ranges::sort(rest);
  auto next = rest.begin();
  for (Domain*& domain : chosen) {
    if (domain == nullptr) domain = *next++;
  }
  return chosen;
}

/// The CPUs of the domain's `nth` rank.
Cpus share_of(const Domain& domain, std::size_t nth, Bind bind) {
  if (bind == Bind::numa) return domain.cpus;
  if (domain.ranks <= domain.cores.size()) {
    const Blocks cores(domain.cores.size(), domain.ranks);
    return united(std::span(domain.cores)
                      .subspan(cores.first(nth), bind == Bind::core ? 1 : cores.size(nth)));
  }
  const Blocks ranks(domain.ranks, domain.cores.size());
  const std::size_t core = ranks.owner(nth);
  const Cpus& threads = domain.cores[core];
  const std::size_t sharers = ranks.size(core);
  if (sharers <= 1 || sharers > threads.size()) return threads;
  const Blocks split(threads.size(), sharers);
  const std::size_t turn = nth - ranks.first(core);
  const auto own = std::span(threads).subspan(split.first(turn), split.size(turn));
  return {own.begin(), own.end()};
}

/// Whether the launcher gave each rank cores of its own. A lone rank on every core was not bound.
bool bound_sensibly(const Machine& machine, std::span<const Cpus> launched) {
  std::size_t claimed = 0;
  for (const Cpus& cpus : launched) {
    const std::size_t cores = cores_in(machine, cpus);
    if (cores == 0) return false;
    claimed += cores;
  }
  if (launched.size() == 1) return claimed < cores_in(machine, machine.allowed_cpus);
  return claimed == cores_in(machine, united(launched));
}

/// Deals `allowed` to some ranks, each of which has a GPU or null.
std::vector<Cpus> share_out(const Machine& machine, Bind bind, const Cpus& allowed,
                            std::span<const PciDevice* const> gpus) {
  std::vector<Domain> domains = find_domains(machine, allowed);
  std::map<const Domain*, std::size_t> bound;
  std::vector<Cpus> shares;
  for (const Domain* domain : choose_domains(domains, gpus))
    shares.push_back(share_of(*domain, bound[domain]++, bind));
  return shares;
}

/// Deals each set that the launcher chose, such as a NUMA node, to the ranks that it put there.
/// Nothing if that leaves a rank without a core of its own.
std::optional<std::vector<Cpus>> share_in_place(const Machine& machine,
                                                std::span<const Cpus> launched,
                                                std::span<const PciDevice* const> gpus) {
  std::map<Cpus, std::vector<std::size_t>> ranks_on;
  for (std::size_t rank = 0; rank < launched.size(); ++rank)
    ranks_on[launched[rank]].push_back(rank);
  std::vector<Cpus> cpus(launched.size());
  for (const auto& [set, ranks] : ranks_on) {
    if (cores_in(machine, set) == 0) return std::nullopt;
    std::vector<const PciDevice*> theirs;
    for (const std::size_t rank : ranks) theirs.push_back(gpus[rank]);
    const std::vector<Cpus> shares = share_out(machine, Bind::automatic, set, theirs);
    for (std::size_t i = 0; i < ranks.size(); ++i) cpus[ranks[i]] = shares[i];
  }
  return bound_sensibly(machine, cpus) ? std::optional(cpus) : std::nullopt;
}

/// Looks for a core of its own for every rank, by bipartite matching.
class CoreMatching {
 public:
  CoreMatching(const Machine& machine, std::span<const Cpus> ranks)
      : cores_(machine.cores), ranks_(ranks), owner_(cores_.size()) {}

  bool matches_all() {
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      tried_.assign(cores_.size(), false);
      if (!match(rank)) return false;
    }
    return true;
  }

 private:
  bool match(std::size_t rank) {
    for (const bool displace : {false, true}) {
      for (std::size_t core = 0; core < cores_.size(); ++core) {
        const std::optional<std::size_t> owner = owner_[core];
        if (tried_[core] || (owner && !displace) || !overlap(cores_[core], ranks_[rank])) continue;
        tried_[core] = true;
        if (owner && !match(*owner)) continue;
        owner_[core] = rank;
        return true;
      }
    }
    return false;
  }

  std::span<const Cpus> cores_;
  std::span<const Cpus> ranks_;
  std::vector<std::optional<std::size_t>> owner_;
  std::vector<bool> tried_;
};

}  // namespace

Placement plan_placement(const Machine& machine, Bind bind, std::span<const Cpus> launched) {
  std::vector<Cpus> cpus(launched.begin(), launched.end());
  for (Cpus& set : cpus) std::ranges::sort(set);
  const Cpus allowed = united(cpus);
  const bool known = cores_in(machine, allowed) > 0;

  Placement placement;
  placement.kept_launcher_binding =
      bind == Bind::none || !known || (bind == Bind::automatic && bound_sensibly(machine, cpus));
  if (!placement.kept_launcher_binding) {
    const auto first_gpus = assign_gpus(machine, std::vector(cpus.size(), allowed));
    const auto in_place =
        bind == Bind::automatic ? share_in_place(machine, cpus, first_gpus) : std::nullopt;
    cpus = in_place ? *in_place : share_out(machine, bind, allowed, first_gpus);
  }
  placement.cores_shared = known && !CoreMatching(machine, cpus).matches_all();
  // Assigned anew, since a rank that found no core by its first GPU may be near another.
  const std::vector<const PciDevice*> gpus = assign_gpus(machine, cpus);
  for (std::size_t rank = 0; rank < cpus.size(); ++rank) {
    placement.bindings.push_back({cpus[rank], sole_numa_node(machine, cpus[rank]),
                                  gpus[rank] != nullptr ? gpus[rank]->index : -1});
  }
  return placement;
}

}  // namespace moebench
