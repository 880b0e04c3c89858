#include <algorithm>
#include <unordered_map>

#include "tools/import/inputs.hpp"

namespace moebench {
namespace {

void set_axis(LoggedTest& test, const std::string& name, const std::string& value) {
  for (Sweep& sweep : test.sweeps) sweep.common.key.axes[name] = value;
}

/// Tool by tool, since their figures are not of one kind.
void label_pairs(std::span<LoggedTest> tests) {
  std::map<std::string, std::set<std::vector<std::string>>> pairs;
  for (const LoggedTest& test : tests) {
    if (test.hosts.size() == 2 && pairs[test.tool].size() < 2) pairs[test.tool].insert(test.hosts);
  }
  for (LoggedTest& test : tests) {
    if (test.hosts.size() == 2 && pairs[test.tool].size() > 1)
      set_axis(test, keys::hosts, join(test.hosts, ","));
  }
}

/// The tests with a sweep among those that share a case, in their order.
std::set<LoggedTest*> find_clashes(std::span<LoggedTest> tests) {
  std::unordered_map<std::string, std::vector<std::pair<LoggedTest*, const Sweep*>>> by_key;
  for (LoggedTest& test : tests) {
    for (const Sweep& sweep : test.sweeps)
      by_key[sweep.common.key.describe()].emplace_back(&test, &sweep);
  }
  std::set<LoggedTest*> clashes;
  for (const auto& [key, sweeps] : by_key) {
    if (sweeps.size() < 2) continue;
    std::unordered_map<std::uint64_t, const Sweep*> owners;
    bool clash = false;
    for (const auto& [test, sweep] : sweeps) {
      for (const Reading& reading : sweep->readings)
        clash = clash || owners.emplace(reading.size_bytes, sweep).first->second != sweep;
    }
    for (std::size_t i = 0; clash && i < sweeps.size(); ++i) clashes.insert(sweeps[i].first);
  }
  return clashes;
}

}  // namespace

void label_tests(std::span<LoggedTest> tests) {
  label_pairs(tests);
  for (auto first = tests.begin(); first != tests.end();) {
    const auto last = std::find_if(first, tests.end(), [&](const LoggedTest& test) {
      return test.file.native() != first->file.native();
    });
    const std::span<LoggedTest> of_file(std::exchange(first, last), last);
    if (of_file.size() < 2) continue;
    // Counted by operation, of which a test can have several.
    std::map<std::string, int> repeats;
    for (LoggedTest* test : find_clashes(of_file)) {
      int repeat = 0;
      for (const Sweep& sweep : test->sweeps)
        repeat = std::max(repeat, repeats[sweep.common.key.op] + 1);
      for (const Sweep& sweep : test->sweeps) repeats[sweep.common.key.op] = repeat;
      set_axis(*test, keys::repeat, std::to_string(repeat));
    }
  }
  const std::set<LoggedTest*> clashes = find_clashes(tests);
  std::vector<std::filesystem::path> paths;
  paths.reserve(clashes.size());
  for (const LoggedTest* test : clashes) paths.push_back(full_path(test->file));
  const std::size_t shared = shared_folder_length(paths);
  for (LoggedTest* test : clashes)
    set_axis(*test, keys::log, full_path(test->file).native().substr(shared));
}

}  // namespace moebench
