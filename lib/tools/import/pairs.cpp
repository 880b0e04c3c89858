#include "tools/import/pairs.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace moebench {
namespace {

constexpr auto absent = std::string_view::npos;

/// Whether a name can start or end there, so that "node1" is not found in "node12".
bool is_edge(std::string_view text, std::size_t at) {
  return at == 0 || at == text.size() ||
         std::isalnum(static_cast<unsigned char>(text[at - 1])) == 0 ||
         std::isalnum(static_cast<unsigned char>(text[at])) == 0;
}

std::size_t find_name(std::string_view text, std::string_view name) {
  std::size_t at = text.find(name);
  while (at != absent && !(is_edge(text, at) && is_edge(text, at + name.size())))
    at = text.find(name, at + 1);
  return at;
}

std::vector<std::string> pair_of(std::string_view one, std::string_view other) {
  return {std::string(std::min(one, other)), std::string(std::max(one, other))};
}

}  // namespace

PairNames::PairNames(std::span<const LoggedTest> tests) {
  for (const LoggedTest& test : tests) {
    if (test.hosts.size() != 2) continue;
    hosts_.insert(test.hosts.begin(), test.hosts.end());
    const std::string name = test.file.filename();
    std::pair first(find_name(name, test.hosts[0]), test.hosts[0].size());
    std::pair second(find_name(name, test.hosts[1]), test.hosts[1].size());
    if (second < first) std::swap(first, second);
    const std::size_t gap = first.first + first.second;
    if (second.first == absent || gap >= second.first) continue;
    patterns_.insert({name.substr(0, first.first), name.substr(gap, second.first - gap),
                      name.substr(second.first + second.second)});
  }
}

std::vector<std::string> PairNames::by_pattern(const std::filesystem::path& file) const {
  const std::string name = file.filename();
  for (const Pattern& pattern : patterns_) {
    const std::size_t frame = pattern.before.size() + pattern.after.size();
    if (name.size() <= frame || !name.starts_with(pattern.before) || !name.ends_with(pattern.after))
      continue;
    const auto both = std::string_view(name).substr(pattern.before.size(), name.size() - frame);
    std::vector<std::string> half_known;
    for (std::size_t at = both.find(pattern.between); at != absent;
         at = both.find(pattern.between, at + 1)) {
      const std::string_view one = both.substr(0, at);
      const std::string_view other = both.substr(at + pattern.between.size());
      if (one.empty() || other.empty() || one == other) continue;
      if (hosts_.contains(one) && hosts_.contains(other)) return pair_of(one, other);
      // A node that is down is in no log, but its name is like its neighbours'.
      const auto shape = [](std::string_view host) {
        std::string letters(host);
        std::erase_if(letters, [](unsigned char c) { return std::isdigit(c) != 0; });
        return letters;
      };
      const bool usual = shape(one) == shape(other) && shape(one) == shape(*hosts_.begin());
      if (hosts_.contains(one) || hosts_.contains(other) || usual) half_known = pair_of(one, other);
    }
    if (!half_known.empty()) return half_known;
  }
  return {};
}

std::vector<std::string> PairNames::by_any_sign(const std::filesystem::path& file) const {
  std::vector<std::string> found = by_pattern(file);
  if (!found.empty()) return found;
  const std::string name = file.filename();
  std::copy_if(hosts_.begin(), hosts_.end(), std::back_inserter(found),
               [&](const std::string& host) { return find_name(name, host) != absent; });
  if (found.size() != 2) found.clear();
  return found;
}

void complete_hosts(std::span<LoggedTest> tests, const PairNames& names) {
  const LoggedTest* listed = nullptr;
  for (LoggedTest& test : tests) {
    if (test.hosts.size() > 1 || (test.hosts.size() == 1 && test.finished)) {
      listed = &test;
      continue;
    }
    // One host and rows are a test of one node.
    if (test.hosts.size() == 1 && !std::isnan(test.sweeps[0].readings[0].time_us)) continue;
    std::vector<std::string> hosts = names.by_any_sign(test.file);
    if (hosts.empty() && listed != nullptr && listed->file == test.file) hosts = listed->hosts;
    if (hosts.size() != 2 ||
        !std::includes(hosts.begin(), hosts.end(), test.hosts.begin(), test.hosts.end()))
      continue;
    test.hosts = std::move(hosts);
    for (Sweep& sweep : test.sweeps) sweep.common.key.nodes = 2;
  }
}

LoggedTest silent_pair(const std::filesystem::path& file, std::vector<std::string> hosts) {
  const Sweep sweep{{.key = {.benchmark = "coll", .op = "unknown", .backend = "nccl", .nodes = 2}},
                    {{0, no_value, Status::incomplete, "its log holds no test"}}};
  return {file, 1, "nccl-tests", std::move(hosts), false, {sweep}};
}

}  // namespace moebench
