#include <algorithm>
#include <cctype>
#include <cmath>

#include "tools/import/inputs.hpp"

namespace moebench {
namespace {

/// Whether a name can start or end there, so that "node1" is not found in "node12".
bool is_edge(std::string_view text, std::size_t at) {
  return at == 0 || at == text.size() ||
         std::isalnum(static_cast<unsigned char>(text[at - 1])) == 0 ||
         std::isalnum(static_cast<unsigned char>(text[at])) == 0;
}

std::size_t find_name(std::string_view text, std::string_view name) {
  std::size_t at = text.find(name);
  while (at != std::string::npos && !(is_edge(text, at) && is_edge(text, at + name.size())))
    at = text.find(name, at + 1);
  return at;
}

std::string without_digits(std::string name) {
  std::erase_if(name, [](unsigned char c) { return std::isdigit(c) != 0; });
  return name;
}

/// How the logs that list two hosts are named after them. That tells the pair of a log whose job
/// failed before it listed any.
class PairNames {
 public:
  explicit PairNames(std::span<const LoggedTest> tests) {
    for (const LoggedTest& test : tests) {
      if (test.hosts.size() != 2) continue;
      hosts_.insert(test.hosts.begin(), test.hosts.end());
      const std::string name = test.file.filename();
      std::pair first(find_name(name, test.hosts[0]), test.hosts[0].size());
      std::pair second(find_name(name, test.hosts[1]), test.hosts[1].size());
      if (second < first) std::swap(first, second);
      const std::size_t gap = first.first + first.second;
      if (second.first == std::string::npos || gap >= second.first) continue;
      patterns_.insert({name.substr(0, first.first), name.substr(gap, second.first - gap),
                        name.substr(second.first + second.second)});
    }
  }

  /// The two hosts, sorted, if the file is named in the same way as another log.
  std::vector<std::string> by_pattern(const std::string& name) const {
    for (const auto& [before, between, after] : patterns_) {
      const std::size_t frame = before.size() + after.size();
      if (name.size() <= frame || !name.starts_with(before) || !name.ends_with(after)) continue;
      const std::string both = name.substr(before.size(), name.size() - frame);
      std::vector<std::string> half_known;
      for (auto at = both.find(between); at != std::string::npos; at = both.find(between, at + 1)) {
        std::vector<std::string> pair{both.substr(0, at), both.substr(at + between.size())};
        std::ranges::sort(pair);
        if (pair[0].empty() || pair[0] == pair[1]) continue;
        const std::size_t known = hosts_.count(pair[0]) + hosts_.count(pair[1]);
        if (known == 2) return pair;
        // A node that is down is in no log, but its name is like its neighbours'.
        const std::string usual = without_digits(*hosts_.begin());
        if (known == 1 || std::ranges::count(pair, usual, without_digits) == 2) half_known = pair;
      }
      if (!half_known.empty()) return half_known;
    }
    return {};
  }

  /// The same, or else the two known hosts that its name holds.
  std::vector<std::string> by_any_sign(const std::string& name) const {
    std::vector<std::string> found = by_pattern(name);
    if (!found.empty()) return found;
    std::ranges::copy_if(hosts_, std::back_inserter(found), [&](const auto& host) {
      return find_name(name, host) != std::string::npos;
    });
    return found.size() == 2 ? found : std::vector<std::string>();
  }

 private:
  /// What stands before, between and after the hosts.
  std::set<std::array<std::string, 3>> patterns_;
  std::set<std::string> hosts_;
};

}  // namespace

void complete_pairs(const Inputs& inputs, Imported& imported) {
  const PairNames names(imported.tests);
  const LoggedTest* listed = nullptr;
  for (LoggedTest& test : imported.tests) {
    if (test.hosts.size() > 1 || (test.hosts.size() == 1 && test.finished)) {
      listed = &test;
      continue;
    }
    // One host and rows are a test of one node.
    if (test.hosts.size() == 1 && !std::isnan(test.sweeps[0].readings[0].time_us)) continue;
    std::vector<std::string> hosts = names.by_any_sign(test.file.filename());
    if (hosts.empty() && listed != nullptr && listed->file == test.file) hosts = listed->hosts;
    if (hosts.size() != 2 || !std::ranges::includes(hosts, test.hosts)) continue;
    test.hosts = std::move(hosts);
    for (Sweep& sweep : test.sweeps) sweep.common.key.nodes = 2;
  }
  const Sweep failed{{.key = {.benchmark = "coll", .op = "unknown", .backend = "nccl", .nodes = 2}},
                     {{0, no_value, Status::incomplete, "its log holds no test"}}};
  for (const auto& [path, named, refusal] : inputs.files) {
    if (refusal.empty()) continue;
    const std::vector<std::string> hosts = names.by_pattern(path.filename());
    if (hosts.empty() && named) throw InputError("{}", refusal);
    if (hosts.empty()) {
      imported.warn("not imported: {}", refusal);
    } else {
      imported.warn("taken by its name for a failed test of {}: {}", join(hosts, " and "), refusal);
      imported.tests.push_back({path, 1, "nccl-tests", hosts, false, {failed}});
    }
  }
}

}  // namespace moebench
