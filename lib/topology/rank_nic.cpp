#include "topology/rank_nic.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <iterator>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "topology/network.hpp"

namespace moebench {
namespace {

std::string setting_of(const NicUser& user, const std::string& variable) {
  const auto found = user.variables.find(variable);
  return found == user.variables.end() ? "" : found->second;
}

/// Keeps those with the highest score.
template <class Item, class Score>
void keep_best(std::vector<Item>& items, const Score& score) {
  if (items.empty()) return;
  const auto best = score(std::ranges::max(items, {}, score));
  std::erase_if(items, [&](const Item& item) { return score(item) < best; });
}

bool told_to_use_sockets(const NicUser& user) {
  if (user.by_nccl) {
    return setting_of(user, "NCCL_IB_DISABLE") == "1" ||
           lower(setting_of(user, "NCCL_NET")) == "socket";
  }
  const auto only_tcp = [&](const char* variable) {
    std::vector<std::string> ways = split(setting_of(user, variable), ',');
    for (const char* local : {"self", "sm", "shm", "vader", "cuda", "cuda_copy", "cuda_ipc"})
      std::erase(ways, local);
    return ways == std::vector<std::string>{"tcp"};
  };
  return only_tcp("UCX_TLS") || only_tcp("FI_PROVIDER") ||
         (only_tcp("OMPI_MCA_btl") && setting_of(user, "OMPI_MCA_pml") != "ucx");
}

std::ptrdiff_t shared_levels(const std::filesystem::path& one, const std::filesystem::path& other) {
  return std::distance(one.begin(),
                       std::mismatch(one.begin(), one.end(), other.begin(), other.end()).first);
}

/// GPUs behind one PCIe switch share out its NICs in their order.
void share_among_gpus(std::vector<NicPort>& ports, const NodeNics& nics,
                      const std::filesystem::path& own) {
  if (ports.size() < 2 || !ports.front().beside_gpu) return;
  std::vector<std::filesystem::path> gpus = nics.gpu_places;
  const std::filesystem::path first = ports.front().place;
  std::erase_if(
      gpus, [&](const auto& gpu) { return shared_levels(gpu, first) < shared_levels(own, first); });
  if (gpus.size() < ports.size()) return;
  const auto position = static_cast<std::size_t>(std::ranges::find(gpus, own) - gpus.begin());
  std::ranges::stable_sort(ports, {}, &NicPort::place);
  ports = std::vector{ports[position % ports.size()]};
}

std::vector<NicPort> fabric_ports_of(const NodeNics& nics, const NicUser& user) {
  const std::string variable = nic_variable(nics, user.by_nccl);
  std::vector<NicPort> ports = nics.ports;
  std::erase_if(ports, [&](const NicPort& port) {
    return port.kind == NicKind::tcp || !list_allows(variable, setting_of(user, variable), port);
  });
  keep_best(ports, [](const NicPort& port) { return port.kind <= NicKind::efa; });
  // Most Ethernet cards offer RoCE, whether or not anyone uses it.
  keep_best(ports,
            [](const NicPort& port) { return port.kind != NicKind::roce || port.beside_gpu; });

  const auto gpu = std::ranges::find_if(nics.gpu_places, [&](const std::filesystem::path& place) {
    // CUDA may write the domain with more digits than sysfs.
    return lower(user.gpu_bus_id).ends_with(place.filename().string());
  });
  if (gpu != nics.gpu_places.end())
    keep_best(ports, [&](const NicPort& port) { return shared_levels(*gpu, port.place); });
  keep_best(ports, [&](const NicPort& port) { return user.numa >= 0 && port.numa == user.numa; });
  keep_best(ports, [](const NicPort& port) { return port.bytes_per_second; });
  if (gpu != nics.gpu_places.end()) share_among_gpus(ports, nics, *gpu);
  return ports;
}

/// Open MPI's lists hold names, and subnets such as 10.1.0.0/16.
bool is_listed(const Interface& interface, const std::string& list) {
  return std::ranges::any_of(split(list, ','), [&](const std::string& entry) {
    const std::vector<std::string> parts = split(entry, '/');
    const std::int64_t bits = parts.size() == 2 ? to_integer(parts[1]).value_or(-1) : -1;
    in_addr subnet{};
    if (bits < 0 || bits > 32 || inet_pton(AF_INET, parts[0].c_str(), &subnet) != 1)
      return entry == interface.name;
    return std::uint64_t{ntohl(subnet.s_addr) ^ interface.address} >> (32 - bits) == 0;
  });
}

bool may_use(const Interface& interface, const NicUser& user) {
  const auto allows = [&](const char* variable) {
    return list_allows(variable, setting_of(user, variable), {.device = interface.name});
  };
  if (user.by_nccl) return allows("NCCL_SOCKET_IFNAME");
  if (const std::string list = setting_of(user, "OMPI_MCA_btl_tcp_if_include"); !list.empty())
    return is_listed(interface, list);
  return !is_listed(interface, setting_of(user, "OMPI_MCA_btl_tcp_if_exclude")) &&
         allows("UCX_NET_DEVICES") && allows("FI_TCP_IFACE");
}

RankNic socket_nic_of(std::vector<Interface> interfaces, const NicUser& user) {
  std::erase_if(interfaces, [&](const Interface& one) { return !may_use(one, user); });
  keep_best(interfaces, [](const Interface& one) {
    return !one.name.starts_with("docker") && !one.name.starts_with("virbr");
  });
  if (interfaces.empty()) return {};
  std::vector<std::string> names;
  for (const Interface& one : interfaces) {
    if (std::ranges::count(names, one.name) == 0) names.push_back(one.name);
  }
  // Any of them may carry the traffic, so only the slowest can be asked of the link.
  return {join(names, ","),
          std::ranges::min(interfaces, {}, &Interface::bytes_per_second).bytes_per_second, true,
          std::ranges::any_of(interfaces, &Interface::is_virtual)};
}

}  // namespace

RankNic nic_of_rank(const NodeNics& nics, std::span<const Interface> interfaces,
                    const NicUser& user) {
  const std::vector<NicPort> ports = fabric_ports_of(nics, user);
  if (ports.empty() || told_to_use_sockets(user))
    return socket_nic_of({interfaces.begin(), interfaces.end()}, user);
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &NicPort::name);
  return {join(names, ","), doubt_about(ports).empty() ? ports.front().bytes_per_second : 0};
}

}  // namespace moebench
