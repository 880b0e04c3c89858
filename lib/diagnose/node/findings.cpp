#include "diagnose/node/findings.hpp"

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "diagnose/node/parts.hpp"

namespace moebench {
namespace {

void find_wrong_results(const NodePart& part, std::vector<Finding>& findings) {
  const Cases wrong =
      filtered(part.tests, [](const Case* test) { return test->status == Status::wrong; });
  if (wrong.empty()) return;
  const auto names = mapped(wrong, [](const Case* test) { return test->key.op; });
  std::string detail = join(names, ", ") + ": " + wrong[0]->note;
  if (const double count = wrong[0]->fact(keys::wrong_samples); count >= 1)
    detail += fmt::format("; wrong in {:.0f} of its samples", count);
  findings.push_back(part.finding(Finding::Kind::wrong_result, true, detail));
}

}  // namespace

std::vector<Finding> node_findings(const Run& run) {
  const std::vector<NodePart> parts = node_parts(run);
  std::vector<Finding> findings;
  for (const NodePart& part : parts) {
    find_wrong_results(part, findings);
    find_bad_states(part, findings);
  }
  find_slow_parts(part_speeds(run, parts), findings);
  find_mismatches(parts, findings);
  std::ranges::stable_sort(findings, {}, &Finding::kind);
  return findings;
}

std::map<std::string, bool> checked_nodes(const Run& run) {
  const std::vector<NodePart> parts = node_parts(run);
  std::set<const Case*> judged;
  for (const PartSpeed& speed : part_speeds(run, parts)) {
    if (speed.judged()) judged.insert(speed.test);
  }
  std::map<std::string, Cases> on_gpus, on_cpus;
  std::set<std::string> unfinished;
  for (const NodePart& part : parts) {
    for (const Case* test : part.tests) {
      (part.kind == NodePart::Kind::gpu ? on_gpus : on_cpus)[part.host].push_back(test);
      const bool missed = test->status == Status::skipped && part.kind == NodePart::Kind::gpu;
      if (missed || test->status == Status::incomplete) unfinished.insert(part.host);
    }
  }
  // No maker's figure is known for processors, and a node with GPUs is as fast as those are.
  on_gpus.merge(on_cpus);
  std::map<std::string, bool> checked;
  for (const auto& [host, tests] : on_gpus) {
    if (unfinished.contains(host)) continue;
    checked[host] = std::ranges::all_of(tests, [&](auto test) { return judged.contains(test); });
  }
  return checked;
}

}  // namespace moebench
