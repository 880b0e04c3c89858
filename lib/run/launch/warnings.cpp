#include "run/launch/warnings.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <set>

#include "record/keys.hpp"

namespace moebench {
namespace {

bool overlap(std::span<const int> some, std::span<const int> others) {
  return std::find_first_of(some.begin(), some.end(), others.begin(), others.end()) != some.end();
}

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return name.find(part) != std::string_view::npos; });
}

/// Only variables are compared. Files such as /etc/nccl.conf are not read.
bool steers_communication(std::string_view name) {
  constexpr auto families =
      std::to_array<std::string_view>({"NCCL_", "UCX_", "UCC_", "FI_", "I_MPI_", "MPICH_",
                                       "MPIR_CVAR_", "MV2_", "OMPI_MCA_", "MOEBENCH_SIMD"});
  // What launchers set for each rank or node, and the names of logs.
  const bool own = has_any(
      name, {"_COMM_WORLD_", "I_MPI_INFO_", "I_MPI_PIN_", "I_MPI_HYDRA_", "_HOSTNAME", "_HOSTID",
             "_mpi_oversubscribe", "_yield_when_idle", "_DEBUG_FILE", "_DUMP_FILE", "_LOG_FILE"});
  return !own &&
         std::ranges::any_of(families, [&](auto family) { return name.starts_with(family); });
}

/// Wrapper scripts give each rank of a node the NIC next to it.
bool chooses_device(std::string_view name) {
  return has_any(name, {"_DEVICE", "_HCA", "_IFACE", "_IFNAME", "_NIC", "_if_include"});
}

/// Whether ranks at the same position on their nodes disagree.
bool differs_between_nodes(const Disagreement& disagreement, std::span<const int> local_ranks) {
  std::map<int, const Disagreement::Side*> side_at;
  for (const Disagreement::Side& side : disagreement.sides) {
    for (const int rank : side.ranks) {
      if (side_at.emplace(local_ranks[rank], &side).first->second != &side) return true;
    }
  }
  return false;
}

/// What a flaw of that topic means, and its fix.
std::pair<const char*, const char*> advice_on(const std::string& topic) {
  if (topic == "cores") {
    return {"Ranks share cores, so times include waiting for one",
            "Use fewer ranks, or give each a core (srun --cpus-per-task, --hint=nomultithread)"};
  }
  if (topic == "gpu_cores") {
    return {"GPU ranks have one core, which starves NCCL's proxy thread and slows the network",
            "Give each at least two, with mpirun --bind-to none or srun --cpus-per-task, and "
            "without --bind core"};
  }
  if (topic == "memory") {
    return {"Ranks are far from their memory",
            "Drop numactl --membind or srun --mem-bind, or give the job CPUs beside its memory"};
  }
  if (topic == "moved") {
    return {"Ranks changed NUMA node after MPI had placed its buffers and chosen its NIC",
            "Have the launcher bind them where they belong, and use --bind auto"};
  }
  if (topic == "drift")
    return {"Ranks can move far from their memory", "Use --bind numa or --bind core"};
  return {"Ranks are far from their GPUs", "Give the job whole nodes, and use --bind numa"};
}

std::vector<std::string> host_names(const MpiRanks& world, const std::string& mine) {
  std::vector<std::string> names(world.rank() == 0 ? world.size() : 0);
  for (const Variant& variant : gather_variants(world.handle(), {{keys::host, mine}})) {
    for (const int rank : variant.ranks) names[rank] = variant.settings.at(keys::host);
  }
  return names;
}

}  // namespace

Texts binding_flaws(const Machine& machine, const Placement& placement, std::size_t local_rank,
                    std::span<const int> memory, const std::string& gpu_bus_id,
                    std::size_t threads) {
  const std::vector<int>& cpus = placement.bindings[local_rank].cpus;
  const std::string binding = "runs on CPUs " + format_ranges(cpus);
  Texts flaws;
  // Two hardware threads of one core count as one.
  std::set<int> all;
  for (const CpuBinding& one : placement.bindings) all.insert(one.cpus.begin(), one.cpus.end());
  const std::size_t cores = cores_in(machine, std::vector(all.begin(), all.end()));
  const std::string crowd = fmt::format(
      "is one of {}{} on {}", counted(placement.bindings.size(), "rank"),
      threads > 1 ? fmt::format(" with {} threads", threads) : "", counted(cores, "core"));
  if (placement.cores_shared) {
    flaws["cores"] = crowd;
  } else if (!gpu_bus_id.empty() && cores_in(machine, cpus) == 1) {
    flaws["gpu_cores"] = binding;
  } else if (!gpu_bus_id.empty() && cores > 0 && cores < 2 * placement.bindings.size()) {
    flaws["gpu_cores"] = crowd;
  }
  std::vector<int> usable;
  bool near = false;
  for (const NumaNode& node : machine.numa_nodes) {
    if (node.memory_bytes == 0 || !overlap({&node.id, 1}, memory)) continue;
    usable.push_back(node.id);
    near = near || overlap(node.cpus, cpus);
  }
  const auto packages = std::ranges::count_if(
      machine.packages, [&](const Package& one) { return overlap(one.cpus, cpus); });
  if (!usable.empty() && !near) {
    flaws["memory"] =
        fmt::format("{}, with memory on NUMA node {}", binding, format_ranges(usable));
  } else if (packages > 1 && numa_nodes_of(machine, cpus).size() > 1) {
    flaws["drift"] = fmt::format("{}, which span {} packages", binding, packages);
  }
  for (const PciDevice& gpu : machine.gpus) {
    if (gpu_bus_id.empty() || gpu.bus_id != gpu_bus_id) continue;
    if (gpu.cpus.empty() || overlap(gpu.cpus, cpus)) continue;
    flaws["gpu"] = fmt::format("{}, but its GPU at {} is beside CPUs {}", binding, gpu.bus_id,
                               format_ranges(gpu.cpus));
  }
  return flaws;
}

Texts late_move_flaws(const Machine& machine, std::span<const int> at_init,
                      std::span<const int> now) {
  const int before = sole_numa_node(machine, at_init);
  const std::vector<int> after = numa_nodes_of(machine, now);
  if (before < 0 || after.empty() || overlap({&before, 1}, after)) return {};
  return {{"moved", fmt::format("went from NUMA node {} to {}", before, format_ranges(after))}};
}

Texts comparable_settings(const Texts& environment) {
  Texts settings;
  for (const auto& [name, value] : environment) {
    if (name == keys::nccl || name == keys::cuda_driver) settings[name] = value;
    if (!name.starts_with(keys::variable)) continue;
    const std::string variable = name.substr(std::string_view(keys::variable).size());
    if (steers_communication(variable)) settings[variable] = value;
  }
  return settings;
}

Texts launch_warnings(std::span<const Variant> flaws, std::span<const Variant> settings,
                      std::span<const std::string> hosts, std::span<const int> local_ranks) {
  std::map<std::string, std::vector<int>> affected;
  Texts examples;
  for (const Variant& variant : flaws) {
    for (const auto& [topic, flaw] : variant.settings) {
      affected[topic].insert(affected[topic].end(), variant.ranks.begin(), variant.ranks.end());
      examples.emplace(topic, fmt::format("rank {} {}", variant.ranks[0], flaw));
    }
  }
  Texts warnings;
  for (auto& [topic, ranks] : affected) {
    std::sort(ranks.begin(), ranks.end());
    const auto [meaning, fix] = advice_on(topic);
    warnings[topic] = fmt::format("{}: {} on {}; {}. {}", meaning, name_ranks(ranks),
                                  name_hosts(ranks, hosts), examples[topic], fix);
  }
  for (const Disagreement& one : disagreements(settings)) {
    if (chooses_device(one.name) && !differs_between_nodes(one, local_ranks)) continue;
    const bool version = lower(one.name) == one.name;
    warnings[one.name] = fmt::format(
        "{}{}. {}", version ? "The version of " : "", describe(one, hosts),
        version ? "Install the same on all nodes"
                : "Export it before srun, or pass it with mpirun -x, so that all have the same");
  }
  return warnings;
}

void warn_about_launch(const MpiRanks& world, const Pinning& pinning, RankRecord& record) {
  Texts& environment = record.environment;
  const std::string gpu =
      environment.contains(keys::gpu_bus_id) ? environment[keys::gpu_bus_id] : "";
  Texts own = binding_flaws(pinning.machine(), pinning.placement(), pinning.position(),
                            pinning.memory_nodes(), gpu, pinning.threads());
  own.merge(late_move_flaws(pinning.machine(), pinning.cpus_at_init(), pinning.binding().cpus));
  const auto flaws = gather_variants(world.handle(), own);
  const auto settings = gather_variants(world.handle(), comparable_settings(environment));
  const std::vector<std::string> hosts = host_names(world, environment[keys::host]);
  std::vector<int> local_ranks(hosts.size());
  for (std::size_t rank = 0; rank < hosts.size(); ++rank)
    local_ranks[rank] = world.local_rank(static_cast<int>(rank));

  std::string lines;
  const auto print = [](const std::string& text) {
    std::fprintf(stderr, "moebench: warning: %s.\n", text.c_str());
  };
  for (const auto& [topic, text] : launch_warnings(flaws, settings, hosts, local_ranks)) {
    print(text);
    lines += one_line(topic) + '\n' + one_line(text) + '\n';
  }
  if (world.rank() == 0 && environment.contains(keys::gpu_finding))
    print(environment[keys::gpu_finding]);
  // Any rank's file may be the first that a report can read.
  const std::vector<std::string> pieces = split(world.broadcast(lines, 0), '\n');
  for (std::size_t i = 0; i + 1 < pieces.size(); i += 2)
    environment[keys::warning + pieces[i]] = pieces[i + 1];
}

}  // namespace moebench
