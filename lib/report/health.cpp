#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.hpp"
#include "report/sections.hpp"

namespace moebench {
namespace {

using Grade = LinkVerdict::Grade;

Table kinds_table(const Fabric& fabric, const Diagnosis& diagnosis) {
  Table table({"links", "tested", "median GB/s", "expected", "lowest", "highest", "spread %",
               "retested", "bad"});
  for (const auto& [kind, group] : fabric.groups) {
    const GroupVerdict& verdict = diagnosis.verdicts.at(kind);
    const auto retested =
        std::ranges::count(verdict.links, LinkVerdict::Basis::alone, &LinkVerdict::basis);
    std::size_t bad = 0;
    for (std::size_t i = 0; i < group.links.size(); ++i)
      bad += verdict.links[i].grade > Grade::low || verdict.against_standard(group.links[i]).bad()
                 ? 1
                 : 0;
    const Distribution all =
        distribution_of(group.links, [](const Link& link) { return link.rate * link.scale; });
    if (all.size() == 0) continue;
    table.add({kind.describe(), all.size(), rate_cell(verdict.median),
               rate_cell(verdict.standard.value_or(Standard()).gbs), rate_cell(all.min()),
               rate_cell(all.max()), fixed(100 * verdict.spread, 1), retested, bad});
  }
  return table.without_empty_columns();
}

/// What the diagnosis could not see.
std::vector<std::string> limitations(const Fabric& fabric, const Diagnosis& diagnosis) {
  // With this much spread, noise alone reaches the limit below which a link is slow.
  constexpr double noisy_from = 0.15;
  std::size_t unreached = 0, lone = 0, noisy = 0;
  std::vector<std::string> unconfirmed;
  for (const auto& [kind, group] : fabric.groups) {
    const GroupVerdict& verdict = diagnosis.verdicts.at(kind);
    noisy += std::max(verdict.spread, verdict.spread_alone) > noisy_from ? 1 : 0;
    if (group.links.size() == 1 && verdict.compared == 1 && !verdict.met && !verdict.missed) {
      ++lone;
    }
    for (std::size_t i = 0; i < group.links.size(); ++i) {
      const Link& link = group.links[i];
      unreached += link.state == Link::State::unreached ? 1 : 0;
      if (verdict.links[i].grade != Grade::unconfirmed) continue;
      unconfirmed.push_back(fmt::format(
          "{} and {} reached {:.0f}% of the median ({}), but the run ended before their retests.",
          fabric.end_name(link.one), fabric.end_name(link.other), 100 * link.rate / verdict.median,
          kind.describe()));
    }
  }
  std::vector<std::string> notes;
  if (unreached > 0)
    notes.push_back(fmt::format("The run did not reach {}.", counted(unreached, "test")));
  if (lone > 0) {
    notes.push_back(fmt::format(
        "In {} a link is the only one of its kind, so its speed is not judged; give {}.",
        counted(lone, "test"), fabric.end_names.empty() ? "--expect" : "--system"));
  }
  if (noisy > 0) {
    notes.push_back(fmt::format(
        "Rates spread by over {:.0f}% in {} of link, where a mild fault can hide; try an idle "
        "machine with a core for each rank.",
        100 * noisy_from, counted(noisy, "kind")));
  }
  notes.insert(notes.end(), unconfirmed.begin(), unconfirmed.end());
  return notes;
}

/// What the links were held against besides each other, or why that decided nothing.
std::vector<std::string> standards(const Fabric& fabric, const Diagnosis& diagnosis,
                                   bool imported) {
  std::vector<std::string> notes;
  bool decided = false;
  for (const auto& [kind, verdict] : diagnosis.verdicts) {
    if (verdict.met || verdict.missed) decided = decided || fabric.speaks_for_nodes(kind);
    if (!verdict.standard || verdict.missed || verdict.standard->source < Standard::Source::system)
      continue;
    const Standard& standard = *verdict.standard;
    const char* but = ", which shows them neither sound nor faulty";
    if (standard.source == Standard::Source::guess) but = ", but no node fails by a guess";
    if (std::isnan(standard.met_from_gbs)) but = ", which for a virtual port proves nothing";
    notes.push_back(fmt::format("The links reach {:.0f}% of {} ({}){}.",
                                100 * verdict.median / standard.gbs, standard.describe(),
                                kind.describe(), verdict.met ? "" : but));
  }
  if (!decided) {
    notes.push_back(fmt::format(
        "The links' speed was not judged: links that are all equally slow pass. Give {}.",
        imported ? "--system" : "--expect a rate or an earlier run"));
  }
  return notes;
}

/// Where links between GPUs did not pass the NICs of their own two ranks.
std::vector<std::string> nic_limitations(const Run& run, const Fabric& fabric) {
  std::set<int> by_nvlink, by_nic;
  for (const Case& one : run.cases) {
    if (one.key.benchmark != "health" || !one.traits.gpu_memory) continue;
    if (!one.facts.contains(keys::network)) continue;
    for (const char* end : {keys::src, keys::dst}) {
      const auto place = run.places.find(static_cast<int>(one.number(end)));
      if (place == run.places.end()) continue;
      (one.facts.contains(keys::nvlink) ? by_nvlink : by_nic).insert(place->second.node);
    }
  }
  std::erase_if(by_nvlink, [&](int node) { return by_nic.contains(node); });
  std::vector<std::string> notes;
  if (!by_nvlink.empty()) {
    notes.push_back(fmt::format(
        "NICs UNTESTED on {}: their GPUs reached other nodes over NVLink. 'moebench health "
        "--backend nccl' tests them, unless NCCL_MNNVL_ENABLE says otherwise.",
        counted(by_nvlink.size(), "node")));
  }
  const auto variable = [&](const char* name) {
    return run.setting(keys::variable + std::string(name));
  };
  if (!by_nic.empty() && run.places.size() > fabric.node_names.size() &&
      variable("NCCL_PXN_DISABLE") != "1" && variable("NCCL_P2P_PXN_LEVEL") != "0") {
    notes.emplace_back(
        "NCCL may have sent through a neighbour's NIC (PXN), so a slow rank may point to another "
        "NIC of its node. Run 'moebench health' with NCCL_PXN_DISABLE=1, its default, to tell.");
  }
  return notes;
}

void report_soak(const Run& run, Document& document) {
  double samples = 0;
  double bytes = 0;
  for (const Case& one : run.cases) {
    if (one.key.benchmark != "health" || !one.facts.contains(keys::soak_samples)) continue;
    samples += one.fact(keys::soak_samples);
    bytes += 2 * one.fact(keys::soak_samples) * one.fact(keys::batch) * one.bytes();
  }
  if (samples == 0) return;
  document.paragraph(fmt::format("The soak checked {:.0f} more samples, {} in all.", samples,
                                 size_cell(bytes).text));
}

}  // namespace

void report_health(const Run& run, const Fabric& fabric, const Diagnosis& diagnosis,
                   Document& document) {
  if (fabric.groups.empty()) return;
  document.heading(2, "Health");
  const std::size_t found = diagnosis.findings.size();
  const std::string nodes = counted(fabric.node_names.size(), "node");
  const std::size_t ranks = run.imported() ? fabric.end_names.size() : run.places.size();
  document.paragraph(fmt::format(
      "{} among {}. Rates are one direction's bus bandwidth.",
      found == 0 ? "No findings" : counted(found, "finding"),
      fabric.ends_are_ranks ? fmt::format("{} on {}", counted(ranks, "rank"), nodes) : nodes));
  document.list(nic_limitations(run, fabric));
  document.table(kinds_table(fabric, diagnosis));
  report_soak(run, document);
  std::vector<std::string> notes = standards(fabric, diagnosis, run.imported());
  std::ranges::move(limitations(fabric, diagnosis), std::back_inserter(notes));
  document.list(notes, 12);
}

}  // namespace moebench
