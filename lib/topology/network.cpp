#include "topology/network.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/statistics.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

using Ports = std::vector<NicPort>;

bool has_kind(const Ports& ports, NicKind kind) {
  return std::ranges::find(ports, kind, &NicPort::kind) != ports.end();
}

bool is_fabric(const NicPort& port) { return port.kind != NicKind::tcp; }

double total_rate(const Ports& ports) {
  double sum = 0;
  for (const NicPort& port : ports) sum += port.bytes_per_second;
  return sum;
}

/// A list such as "mlx5_0:1,mlx5_3", which a leading ^ turns into the ports to avoid. To NCCL its
/// names are prefixes unless = leads, and to UCX they are patterns.
class NicList {
 public:
  NicList(std::string_view text, bool prefixes) : avoids_(text.starts_with('^')) {
    if (avoids_) text.remove_prefix(1);
    const bool exact = text.starts_with('=');
    if (exact) text.remove_prefix(1);
    if (text.empty() || text == "all") text = "*";
    for (const std::string& entry : split(text, ',')) {
      if (!entry.empty()) entries_.push_back(split(entry, ':'));
    }
    if (prefixes && !exact) suffix_ = "*";
  }

  bool allows(const NicPort& port) const {
    return avoids_ != std::ranges::any_of(entries_, [&](const auto& entry) {
             return matches(entry[0] + suffix_, port.device) &&
                    (entry.size() < 2 || entry[1].empty() || matches(entry[1], port.number));
           });
  }

  bool names_in_full(const NicPort& port) const {
    return !avoids_ && std::ranges::any_of(
                           entries_, [&](const auto& entry) { return entry[0] == port.device; });
  }

 private:
  static bool matches(const std::string& pattern, const std::string& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  }

  bool avoids_;
  std::string suffix_;
  std::vector<std::vector<std::string>> entries_;
};

/// A compute fabric's ports are alike in card, rate and place, and outweigh those for storage and
/// management. Empty if no such group stands out.
Ports compute_ports(Ports ports, std::size_t gpus) {
  double infiniband = 0;
  for (const NicPort& port : ports) {
    if (port.kind == NicKind::infiniband) infiniband = std::max(infiniband, port.bytes_per_second);
  }
  // Most Ethernet cards offer RoCE, whether or not anyone uses it.
  std::erase_if(ports, [&](const NicPort& port) {
    return port.kind == NicKind::roce && !port.beside_gpu && port.bytes_per_second <= infiniband;
  });
  std::map<std::tuple<NicKind, std::string, double, bool>, Ports> groups;
  for (const NicPort& port : ports)
    groups[{port.kind, port.model, port.bytes_per_second, port.beside_gpu}].push_back(port);
  Ports best;
  double runner_up = 0;
  for (auto& [likeness, group] : groups) {
    if (total_rate(group) > total_rate(best)) std::swap(best, group);
    runner_up = std::max(runner_up, total_rate(group));
  }
  // Ten equal cards for eight GPUs hold two for something else, or else some are down.
  const bool uneven = gpus > 0 && best.size() > gpus && best.size() % gpus != 0;
  return uneven || total_rate(best) < 2 * runner_up ? Ports() : best;
}

/// The ports to count, or else none and perhaps the doubt.
std::pair<Ports, std::string> ports_to_count(const NodeNics& nics, const std::string& variable,
                                             std::span<const std::string> settings) {
  Ports ports = nics.ports;
  const bool fabric = std::ranges::any_of(ports, is_fabric);
  for (const NicKind kind : {NicKind::slingshot, NicKind::efa}) {
    if (has_kind(ports, kind))
      std::erase_if(ports, [&](const NicPort& port) { return port.kind != kind; });
  }

  std::vector<NicList> lists;
  for (const std::string& setting : settings)
    lists.emplace_back(setting, variable.starts_with("NCCL_"));
  const auto some_rank = [&](auto test, const NicPort& port) {
    return std::ranges::any_of(lists, [&](const NicList& list) { return (list.*test)(port); });
  };
  std::erase_if(ports, [&](const NicPort& port) { return !some_rank(&NicList::allows, port); });
  if (ports.empty()) return {{}, fabric ? variable + " allows no port that is up" : ""};

  if (std::ranges::none_of(ports, is_fabric)) {
    const NicPort fastest = std::ranges::max(ports, {}, &NicPort::bytes_per_second);
    return {fastest.bytes_per_second > 0 ? Ports{fastest} : Ports(), ""};
  }
  std::erase_if(ports, [](const NicPort& port) { return !is_fabric(port); });
  const bool all_named = std::ranges::all_of(
      ports, [&](const NicPort& port) { return some_rank(&NicList::names_in_full, port); });
  const bool verbs = has_kind(ports, NicKind::infiniband) || has_kind(ports, NicKind::roce);
  if (verbs && !all_named) ports = compute_ports(ports, nics.gpus);
  if (ports.empty())
    return {{},
            fmt::format("it is unclear which ports are the job's, so name them in {}", variable)};
  const std::string doubt = doubt_about(ports);
  return {doubt.empty() ? ports : Ports(), doubt};
}

}  // namespace

std::string doubt_about(std::span<const NicPort> ports) {
  for (const NicPort& port : ports) {
    // Older drivers always tell 100 Gb/s, and an instance may be capped below its cards' sum.
    if (port.kind == NicKind::efa) return "EFA does not tell the instance's bandwidth";
    if (port.device.find("_bond_") != std::string::npos)
      return port.device + " is a bond, whose rate may be that of one member";
    if (port.bytes_per_second <= 0) return port.name() + " does not tell its rate";
  }
  return {};
}

bool list_allows(std::string_view variable, std::string_view setting, const NicPort& port) {
  return NicList(setting, variable.starts_with("NCCL_")).allows(port);
}

std::string nic_variable(const NodeNics& nics, bool on_gpu) {
  if (has_kind(nics.ports, NicKind::slingshot)) return "FI_CXI_DEVICE_NAME";
  if (has_kind(nics.ports, NicKind::efa)) return "FI_EFA_IFACE";
  if (!on_gpu) return "UCX_NET_DEVICES";
  return std::ranges::any_of(nics.ports, is_fabric) ? "NCCL_IB_HCA" : "NCCL_SOCKET_IFNAME";
}

Network choose_network(const NodeNics& nics, bool on_gpu, std::span<const std::string> settings) {
  const auto [ports, doubt] = ports_to_count(nics, nic_variable(nics, on_gpu), settings);
  Network network{.rate = {no_value, no_value}, .doubt = doubt};
  if (!ports.empty()) {
    network.rate = {total_rate(ports),
                    std::ranges::max(ports, {}, &NicPort::bytes_per_second).bytes_per_second};
  }
  for (const NicPort& port : nics.ports) {
    if (std::ranges::find(ports, port.name(), &NicPort::name) != ports.end()) {
      network.counted.push_back(port.name());
    } else if (is_fabric(port)) {
      network.left_out.push_back(port.name());
    }
  }
  return network;
}

std::string describe_nics(const Network& network) {
  if (network.counted.empty())
    return network.left_out.empty() ? "none" : "none of " + join(network.left_out, " ");
  return join(network.counted, " ") +
         (network.left_out.empty() ? "" : ", but not " + join(network.left_out, " "));
}

}  // namespace moebench
