#include "bench/health/wiring.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/cast.hpp"
#include "base/marks.hpp"
#include "bench/node/plan.hpp"
#include "predict/system.hpp"
#include "run/launch/launcher.hpp"
#include "run/launch/mpi_session.hpp"
#include "text/host_names.hpp"
#include "topology/rank_nic.hpp"
#include "topology/switch_tree.hpp"

namespace moebench {
namespace {

/// Only rank 0 needs to see the file.
std::string switches_by_file(const Context& context, const std::string& file,
                             const std::string& slurm_name) {
  MpiRanks& world = context.world;
  const std::vector<std::string> hosts = gather_texts(world, context.setting(keys::host));
  const std::vector<std::string> slurm_names = gather_texts(world, slurm_name);
  std::vector<std::string> all, missing;
  agree_on_input(world, [&] {
    if (world.rank() != 0) return;
    const SwitchTree tree = read_switch_tree(file);
    for (int node = 0; node < world.nodes(); ++node) {
      const int rank = world.members(node).front();
      std::string switches = switches_of(tree, slurm_names[rank]);
      if (switches.empty()) switches = switches_of(tree, hosts[rank]);
      if (switches.empty()) missing.push_back(hosts[rank]);
      all.push_back(std::move(switches));
    }
    if (missing.size() < all.size()) return;
    throw InputError("--topology {} has none of the job's hosts, {}; give this cluster's file",
                     file, slurm_host_list(missing));
  });
  if (!missing.empty()) {
    context.note(std::string(keys::warning) + "topology",
                 fmt::format("{} lacks {}, so no switch can be blamed for their links; add them",
                             file, slurm_host_list(missing)));
  }
  return split(world.broadcast(join(all, "\n"), 0), '\n').at(world.node());
}

RankNic nic_on(const Backend& backend, const Context& context, const NodeNics& nics,
               std::span<const Interface> interfaces) {
  const RouteInfo& route = backend.route();
  return nic_of_rank(nics, interfaces,
                     {.by_nccl = route.on_gpu && route.copies != Support::by_host,
                      .gpu_bus_id = route.on_gpu ? context.setting(keys::gpu_bus_id) : "",
                      .numa = context.pinning.binding().numa,
                      .variables = process_variables()});
}

}  // namespace

std::vector<std::string> gather_texts(const MpiRanks& world, const std::string& own) {
  const std::vector<int> lengths = world.all_gather(narrow<int>(own.size()));
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(starts.back() + lengths.back(), ' ');
  check_mpi(MPI_Allgatherv(own.data(), lengths[world.rank()], MPI_CHAR, all.data(), lengths.data(),
                           starts.data(), MPI_CHAR, world.handle()),
            "MPI_Allgatherv");
  std::vector<std::string> texts(lengths.size());
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i] = all.substr(starts[i], lengths[i]);
  return texts;
}

std::vector<std::string> switches_of_nodes(const Context& context,
                                           const std::optional<std::string>& topology_file) {
  const Texts variables = process_variables();
  // Under mpirun, Slurm's variables may all be those of the job's first node.
  const std::string slurm_name = value_or(variables, "SLURMD_NODENAME");
  const std::string address = value_or(variables, "SLURM_TOPOLOGY_ADDR");
  const auto differs_by_host = [&](const std::string& own) {
    const std::vector<std::string> all = gather_texts(context.world, own);
    return std::cmp_greater_equal(std::set(all.begin(), all.end()).size(), context.hosts.nodes());
  };
  std::string own;
  if (topology_file) {
    own = switches_by_file(context, *topology_file, differs_by_host(slurm_name) ? slurm_name : "");
  } else if (differs_by_host(address)) {
    own = switches_in_address(address, value_or(variables, "SLURM_TOPOLOGY_ADDR_PATTERN"));
  }
  if (!own.empty()) context.note(keys::switches, own);
  const std::vector<std::string> of_ranks = gather_texts(context.world, own);
  std::vector<std::string> of_nodes(context.world.nodes());
  for (int node = 0; node < context.world.nodes(); ++node)
    of_nodes[node] = of_ranks[context.world.members(node).front()];
  return of_nodes;
}

std::vector<int> rails_of(std::span<const std::string> nics, std::span<const int> node_of) {
  // The shorter name first, so that mlx5_10 follows mlx5_9.
  using Names = std::set<std::pair<std::size_t, std::string>>;
  std::map<int, Names> used;
  for (std::size_t rank = 0; rank < nics.size(); ++rank) {
    if (!nics[rank].empty()) used[node_of[rank]].emplace(nics[rank].size(), nics[rank]);
  }
  Names fullest;
  for (const auto& [node, names] : used) {
    if (names.size() > fullest.size()) fullest = names;
  }
  std::vector<int> rails(nics.size(), -1);
  for (std::size_t rank = 0; rank < nics.size(); ++rank) {
    const Names& own = used[node_of[rank]];
    const Names& names = own.size() == fullest.size() ? own : fullest;
    if (const auto found = names.find({nics[rank].size(), nics[rank]}); found != names.end())
      rails[rank] = static_cast<int>(std::distance(names.begin(), found));
  }
  return rails;
}

Wiring::Wiring(const Context& context) : context_(context) {
  const std::optional<System> stated = stated_system(context);
  const System* system = stated ? &*stated : system_of_gpu(context.setting(keys::gpu_name));
  // A simulated or shared GPU has the name but not the speed.
  if (system != nullptr && (stated || marks_in(*context.environment).empty())) {
    network_gbs_ = system->network_GBps;
    nvlink_gbs_ = system->nvlink_GBps;
  }
  if (context.hosts.nodes() < 2) return;

  const NodeNics nics = read_nics();
  const std::vector<Interface> interfaces = read_interfaces();
  const std::string recorded = nic_on(network_backend(context), context, nics, interfaces).names;
  if (!recorded.empty()) context.note(keys::nic, recorded);
  const int rail = rails_of(gather_texts(context.world, recorded),
                            context.hosts.node_of())[context.world.rank()];
  for (const Backend& backend : context.backends.present) {
    const RankNic nic = nic_on(backend, context, nics, interfaces);
    ports_[backend.name()] = context.world.all_gather(
        Port{nic.bytes_per_second, nic.names == recorded ? rail : -1, nic.sockets, nic.is_virtual});
  }
}

void Wiring::describe(const Backend& backend, int peer, Facts& facts) const {
  const int rank = context_.world.rank();
  const bool over_nvlink = backend.crosses_by_nvlink(peer);
  if (context_.world.is_neighbour(peer) || over_nvlink) {
    // Only through switches does one pair get all of a GPU's links.
    const bool switched = over_nvlink || context_.pinning.machine().nvswitches > 0;
    if (backend.route().on_gpu && switched && nvlink_gbs_ > 0)
      facts[keys::system_GBs] = nvlink_gbs_;
    return;
  }
  if (network_gbs_ > 0) facts[keys::system_GBs] = network_gbs_;
  if (context_.hosts.is_neighbour(peer)) return;
  const Port& src = ports_.at(backend.name())[std::min(rank, peer)];
  const Port& dst = ports_.at(backend.name())[std::max(rank, peer)];
  if (src.rail >= 0) facts[keys::src_rail] = src.rail;
  if (dst.rail >= 0) facts[keys::dst_rail] = dst.rail;
  if (src.sockets || dst.sockets) facts[keys::sockets] = 1;
  if (src.is_virtual || dst.is_virtual) facts[keys::virtual_port] = 1;
  if (const double rate = std::min(src.bytes_per_second, dst.bytes_per_second); rate > 0)
    facts[keys::port_GBs] = rate / 1e9;
}

const Backend& network_backend(const Context& context) {
  return *std::ranges::max_element(context.backends.present, {}, [](const Backend& backend) {
    const RouteInfo& route = backend.route();
    return std::tuple(route.copies != Support::none, route.on_gpu, route.baseline);
  });
}

}  // namespace moebench
