// The links between GPUs in imported matrices. A log does not tell how its GPUs are wired, so
// that is read from the rates.

#include <algorithm>
#include <span>

#include "diagnose/fabric.hpp"

namespace moebench {
namespace {

/// Wiring treats all GPUs alike: each has as many bridges, or neighbours on its socket, as the
/// others. A fault is at a few of them.
bool is_wiring(std::span<const Link> links, std::size_t gpus) {
  std::map<int, std::size_t> at_end;
  for (const Link& link : links) {
    ++at_end[link.one];
    ++at_end[link.other];
  }
  auto counts = mapped(at_end, [](const auto& entry) { return entry.second; });
  counts.resize(gpus);
  std::ranges::sort(counts);
  return counts.back() <= 2 * counts[gpus / 4];
}

/// Scales each link that is slower by design to the fastest ones. Any other link is held against
/// the next faster kind of wiring.
void allow_for_wiring(std::vector<Link>& links, std::size_t gpus) {
  constexpr double alike_from = 0.9;
  const auto indirect = filtered(links, [](const Link& link) { return !link.peer_access; });
  // Copies that pass the host by design vary too much to be judged.
  if (is_wiring(indirect, gpus)) std::erase_if(links, std::not_fn(&Link::peer_access));
  std::ranges::stable_sort(links, std::greater(), &Link::rate);
  double fastest = 0, due = 0;
  for (std::span rest(links); !rest.empty();) {
    std::size_t count = 1;
    while (count < rest.size() && rest[count].rate >= alike_from * rest[count - 1].rate) ++count;
    const std::span alike = rest.first(count);
    if (fastest == 0) fastest = due = alike[count / 2].rate;
    if (is_wiring(alike, gpus)) due = alike[count / 2].rate;
    for (Link& link : alike) {
      link.scale = due / fastest;
      link.rate /= link.scale;
    }
    rest = rest.subspan(count);
  }
}

/// Each pair has the rate of its slower direction.
std::vector<Link> links_in(const Cases& matrix, const std::map<std::int64_t, int>& ends) {
  std::map<std::pair<int, int>, Link> pairs;
  for (const Case* cell : matrix) {
    const int from = ends.at(cell->number(keys::src)), to = ends.at(cell->number(keys::dst));
    const Link own{.one = std::min(from, to),
                   .other = std::max(from, to),
                   .peer_access = cell->fact(keys::peer_access) != 0,
                   .rate = cell->algbw_gbs()};
    Link& link = pairs.insert({{own.one, own.other}, own}).first->second;
    if (own.rate < link.rate) link = own;
  }
  auto links = mapped(pairs, [](const auto& entry) { return entry.second; });
  allow_for_wiring(links, ends.size());
  return links;
}

/// The host, or else words that no one takes for its name; and which of its runs.
std::pair<std::string, std::string> machine_of(const Case& cell) {
  const CaseKey& key = cell.key;
  const std::string log = key.axes.contains(keys::log) ? key.axis(keys::log) : "the log";
  return {value_or(key.axes, keys::node, "the GPUs of " + log),
          fmt::format("{} {} {}", key.ranks, key.axis(keys::repeat), key.axis(keys::log))};
}

/// Staged copies pass the host, and a pair's second direction has a cell among the first ones too.
bool is_judged_cell(const Case& one) {
  const CaseKey& key = one.key;
  const std::string mode = key.axis(keys::mode);
  return key.benchmark == "p2p" && key.op == "copy" && key.axes.contains(keys::route) &&
         one.number(keys::src) >= 0 && one.number(keys::dst) >= 0 && one.status == Status::ok &&
         one.algbw_gbs() > 0 && !mode.starts_with("staged") && mode.find("second") == mode.npos;
}

LinkKind kind_of_cell(const Case& cell) {
  const CaseKey& key = cell.key;
  const std::string mode = key.axes.contains(keys::mode) ? ", " + key.axis(keys::mode) : "";
  return {fmt::format("{} ({}{})", key.backend, key.axis(keys::route), mode), key.size_bytes};
}

}  // namespace

Fabric fabric_of_gpu_matrices(const Run& run) {
  Fabric fabric;
  if (!run.imported()) return fabric;
  const Cases cells = pointers_to(run.cases, is_judged_cell);
  const auto machines = group_by(cells, machine_of);
  for (const auto& [machine, own] : machines) {
    const std::string& host = machine.first;
    std::map<std::int64_t, int> ends;
    std::map<LinkKind, Cases> matrices;
    for (const Case* cell : own) {
      ends.insert({{cell->number(keys::src), 0}, {cell->number(keys::dst), 0}});
      matrices[kind_of_cell(*cell)].push_back(cell);
    }
    for (auto& [rank, end] : ends) {
      end = static_cast<int>(fabric.node_of.size());
      fabric.node_of.push_back(static_cast<int>(fabric.node_names.size()));
      fabric.end_names.push_back(
          fmt::format("rank {}{}", rank, machines.size() > 1 ? " of " + host : ""));
    }
    fabric.node_names.push_back(host);
    for (const auto& [kind, matrix] : matrices) {
      for (const Link& link : links_in(matrix, ends)) {
        fabric.groups[kind].links.push_back(link);
        fabric.groups[kind].on_gpu = true;
      }
    }
  }
  return fabric.groups.empty() ? Fabric() : fabric;
}

}  // namespace moebench
