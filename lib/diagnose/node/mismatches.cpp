#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "diagnose/node/parts.hpp"

namespace moebench {
namespace {

using PartKind = NodePart::Kind;
using NodeParts = std::vector<const NodePart*>;

/// Something in which parts that should be alike may differ.
struct Likeness {
  PartKind kind;
  /// A reading, or else one of the identity's texts.
  const char* name;
  const char* label;
  /// Whether having less than most others means that something is broken.
  bool loss_is_fault = false;
};

constexpr auto likenesses =
    std::to_array<Likeness>({{PartKind::host, "model", "processor"},
                             {PartKind::host, "driver", "kernel"},
                             {PartKind::host, "firmware", "BIOS"},
                             {PartKind::host, "cores", "count of cores"},
                             {PartKind::host, "numa_nodes", "count of NUMA nodes"},
                             {PartKind::host, "memory_GiB", "memory in GiB"},
                             {PartKind::host, "gpus", "count of GPUs", true},
                             {PartKind::host, "ports", "count of RDMA ports", true},
                             {PartKind::gpu, "model", "model"},
                             {PartKind::gpu, "driver", "driver"},
                             {PartKind::gpu, "firmware", "firmware"},
                             {PartKind::gpu, "ecc_on", "ECC mode"},
                             {PartKind::gpu, "power_limit_mW", "power limit in mW"},
                             {PartKind::gpu, "max_pcie_generation", "PCIe generation"},
                             {PartKind::gpu, "nvlinks_up", "count of working NVLinks", true},
                             {PartKind::port, "model", "model"},
                             {PartKind::port, "driver", "driver"},
                             {PartKind::port, "firmware", "firmware"},
                             {PartKind::port, "port_state", "state", true},
                             {PartKind::port, "port_Gbs", "rate in Gb/s", true},
                             {PartKind::port, "pcie_width", "count of PCIe lanes", true}});

/// A part's number and its text, or only a text. The text is empty if it is not known.
using Trait = std::pair<double, std::string>;

Trait trait_of(const NodePart& part, const std::string& name) {
  const double number = part.reading(name);
  if (std::isnan(number)) return {0, part.identity(name)};
  if (name == "port_state") return number == 4 ? Trait(1, "active") : Trait(0, "not active");
  // A port that is down names any rate.
  if (name == "port_Gbs" && part.reading("port_state") != 4) return {};
  return {number, fmt::format("{:g}", name == "memory_GiB" ? std::round(number) : number)};
}

/// Parts are compared within a label. Ports have their own jobs, so only namesakes are alike.
std::string peer_label(const NodePart& part, const std::string& name) {
  const std::string role = part.kind == PartKind::port ? part.name : "";
  return name == "model" ? role : role + ' ' + part.identity("model");
}

void compare_parts(const NodeParts& alike, const Likeness& likeness,
                   std::vector<Finding>& findings) {
  std::map<std::string, std::pair<std::size_t, double>> tally;
  for (const NodePart* part : alike) {
    const auto [number, text] = trait_of(*part, likeness.name);
    tally[text] = {tally[text].first + 1, number};
  }
  // Of equally common numbers the highest is the norm. Among such texts there is none.
  const auto usual = std::ranges::max_element(tally, {}, [](auto& entry) { return entry.second; });
  const auto rival = std::ranges::find_if(tally, [&](const auto& entry) {
    return entry.second == usual->second && entry.first != usual->first;
  });
  std::map<std::pair<std::string, Trait>, NodeParts> odd;
  for (const NodePart* part : alike) {
    const Trait own = trait_of(*part, likeness.name);
    // Kernels set aside a little more or less of the memory.
    const bool near = std::abs(own.first - usual->second.second) < 0.02 * usual->second.second;
    if (rival != tally.end() || (own.second != usual->first && !near))
      odd[{part->host, own}].push_back(part);
  }
  for (const auto& [place, parts] : odd) {
    const auto& [number, text] = place.second;
    const auto& [norm, count] = text == usual->first ? *rival : *usual;
    const bool broken =
        likeness.loss_is_fault && number < count.second && 2 * count.first > alike.size();
    NodePart together = *parts[0];
    together.name = join(mapped(parts, &NodePart::name), ", ");
    findings.push_back(
        together.finding(Finding::Kind::mismatch, broken,
                         fmt::format("its {} is {}, and that of {} {} is {}", likeness.label, text,
                                     count.first, count.first == 1 ? "other" : "others", norm)));
  }
}

}  // namespace

void find_mismatches(std::span<const NodePart> parts, std::vector<Finding>& findings) {
  for (const Likeness& likeness : likenesses) {
    std::map<std::string, NodeParts> groups;
    for (const NodePart& part : parts) {
      if (part.kind == likeness.kind && !trait_of(part, likeness.name).second.empty())
        groups[peer_label(part, likeness.name)].push_back(&part);
    }
    for (const auto& [label, alike] : groups) compare_parts(alike, likeness, findings);
  }
}

}  // namespace moebench
