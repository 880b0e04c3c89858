#include <algorithm>
#include <cctype>
#include <tuple>

#include "base/units.hpp"
#include "report/fleet/fleet.hpp"

namespace moebench {
namespace {

/// An import holds many nodes, with their facts under "fleet.<field>.<node>".
void add_nodes(const Run& run, std::vector<FleetNode>& all) {
  constexpr std::string_view prefix = keys::fleet;
  std::map<std::string, FleetNode> nodes;
  for (const auto& [name, value] : run.environment) {
    const std::size_t dot = name.find('.', prefix.size());
    if (!name.starts_with(prefix) || dot == std::string::npos) continue;
    nodes[name.substr(dot + 1)].facts[name.substr(prefix.size(), dot - prefix.size())] = value;
  }
  if (run.environment.contains(keys::node_name))
    nodes[run.setting(keys::node_name)].facts = run.environment;
  for (const Case& one : run.cases) {
    if (one.key.benchmark != "primitives") continue;
    nodes[value_or(run.environment, keys::node_name, one.key.axis(keys::node))].cases.push_back(
        &one);
  }
  for (auto& [name, node] : nodes) all.emplace_back(std::move(node)).name = name;
}

bool same_hardware(const FleetNode& a, const FleetNode& b) {
  return std::ranges::all_of(
      std::array{keys::chip, keys::cpu_threads, keys::gpu_cores, keys::mem_bytes},
      [&](const char* field) {
        return a.fact(field).empty() || b.fact(field).empty() || a.fact(field) == b.fact(field);
      });
}

void update(FleetNode& node, const FleetNode& later) {
  ++node.runs;
  for (const auto& [field, value] : later.facts) node.facts[field] = value;
  // A self-test or a start-up leaves a case, without a shape, only if it fails.
  if (!later.fact(self_tests[1]).empty())
    std::erase_if(node.cases, [](const Case* old) { return old->key.axis(keys::shape).empty(); });
  // The count of one import no longer fits, so the samples are counted instead.
  node.facts.erase(keys::n_bench_records);
  for (const Case* one : later.cases) {
    if (one->status == Status::skipped) continue;
    std::erase_if(node.cases, [&](const Case* old) {
      return old->key.op == one->key.op && old->key.backend == one->key.backend &&
             old->key.axis(keys::shape) == one->key.axis(keys::shape) &&
             (one->status != Status::incomplete || old->status == Status::incomplete);
    });
    node.cases.push_back(one);
  }
}

/// As "SOME TESTS FAILED" does, and "12 passed, 0 failed" or "failures: 0" do not.
bool tells_of_failure(const std::string& verdict) {
  std::string text = lower(verdict);
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0; }, ' ');
  std::vector<std::string> words = split(text, ' ');
  std::erase_if(words,
                [](const std::string& word) { return word.empty() || word.starts_with("test"); });
  // Counts stand all before their words, or all after.
  const auto first_count =
      std::ranges::find_if(words, [](const auto& word) { return to_integer(word).has_value(); });
  const auto is_outcome = [](const std::string& word) {
    return word.starts_with("pass") || word.starts_with("fail");
  };
  const bool count_leads = first_count < std::ranges::find_if(words, is_outcome);
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("fail")) continue;
    const std::string before = i > 0 ? words[i - 1] : "";
    const std::string after = i + 1 < words.size() ? words[i + 1] : "";
    if (before != "no" && (count_leads || after.empty() ? before : after) != "0") return true;
  }
  return false;
}

}  // namespace

double FleetNode::number(const std::string& field) const {
  return to_finite(fact(field)).value_or(no_value);
}

double FleetNode::median_us(std::string_view kernel, std::string_view shape,
                            std::string_view backend) const {
  const auto wanted = [&](const Case* one) {
    return one->status == Status::ok && one->key.axis(keys::shape) == shape;
  };
  return case_on(filtered(with_op(cases, kernel), wanted), backend).median_us();
}

std::string FleetNode::status() const {
  const auto any = [&](Status status) {
    return std::ranges::count(cases, status, &Case::status) > 0;
  };
  // An import has no case for a failed self-test.
  const auto failed = [&](const char* test) {
    return !facts.contains(keys::node_name) && tells_of_failure(fact(test));
  };
  if (any(Status::wrong) || std::ranges::any_of(self_tests, failed)) return "wrong";
  if (any(Status::incomplete)) return any(Status::ok) ? "incomplete" : "no results";
  const bool tested = !fact(self_tests[0]).empty() || !fact(self_tests[1]).empty() ||
                      !fact("cold_compile_s").empty() || !fact("warm_compile_s").empty();
  return any(Status::ok) || tested ? "ok" : "no results";
}

std::vector<FleetNode> fleet_nodes(std::span<const Run> runs) {
  std::vector<FleetNode> all;
  for (const Run& run : runs) add_nodes(run, all);
  std::ranges::stable_sort(all, {}, [](const FleetNode& node) {
    return std::tuple(node.name, node.fact(keys::started));
  });
  std::vector<FleetNode> nodes;
  std::size_t namesakes = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (i == 0 || all[i].name != all[i - 1].name) namesakes = nodes.size();
    const auto same =
        std::find_if(nodes.begin() + static_cast<std::ptrdiff_t>(namesakes), nodes.end(),
                     [&](const FleetNode& node) { return same_hardware(node, all[i]); });
    if (same != nodes.end()) {
      update(*same, all[i]);
      continue;
    }
    const std::size_t number = nodes.size() - namesakes + 1;
    nodes.push_back(all[i]);
    if (number > 1) nodes.back().name += fmt::format(" ({})", number);
  }
  return nodes;
}

}  // namespace moebench
