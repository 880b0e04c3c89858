#include "tools/import/labels.hpp"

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
      set_axis(test, "hosts", join(test.hosts, ","));
  }
}

/// For each test, whether its sweeps are among those that share a case.
std::vector<bool> find_clashes(std::span<const LoggedTest> tests) {
  std::unordered_map<std::string, std::vector<std::pair<std::size_t, const Sweep*>>> by_key;
  for (std::size_t i = 0; i < tests.size(); ++i) {
    for (const Sweep& sweep : tests[i].sweeps)
      by_key[sweep.common.key.describe()].emplace_back(i, &sweep);
  }
  std::vector<bool> clashes(tests.size());
  for (const auto& [key, sweeps] : by_key) {
    if (sweeps.size() < 2) continue;
    std::unordered_map<std::uint64_t, std::size_t> owners;
    bool clash = false;
    for (std::size_t i = 0; i < sweeps.size() && !clash; ++i) {
      for (const Reading& reading : sweeps[i].second->readings)
        clash |= owners.emplace(reading.size_bytes, i).first->second != i;
    }
    for (std::size_t i = 0; clash && i < sweeps.size(); ++i) clashes[sweeps[i].first] = true;
  }
  return clashes;
}

void label_repeats(std::span<LoggedTest> of_one_file) {
  if (of_one_file.size() < 2) return;
  const std::vector<bool> clashes = find_clashes(of_one_file);
  std::map<std::string, int> repeats;
  for (std::size_t i = 0; i < clashes.size(); ++i) {
    if (!clashes[i]) continue;
    // Counted by operation, which all sweeps of a test share.
    const int repeat = ++repeats[of_one_file[i].sweeps[0].common.key.op];
    set_axis(of_one_file[i], "repeat", std::to_string(repeat));
  }
}

}  // namespace

void label_tests(Harvest& harvest) {
  std::vector<LoggedTest>& tests = harvest.tests;
  label_pairs(tests);
  for (auto first = tests.begin(); first != tests.end();) {
    const auto last = std::find_if(first, tests.end(), [&](const LoggedTest& test) {
      return test.file.native() != first->file.native();
    });
    label_repeats({first, last});
    first = last;
  }
  const std::vector<bool> clashes = find_clashes(tests);
  std::vector<std::filesystem::path> paths;
  for (std::size_t i = 0; i < tests.size(); ++i) {
    if (clashes[i]) paths.push_back(full_path(tests[i].file));
  }
  const std::size_t shared = shared_folder_length(paths);
  auto path = paths.begin();
  for (std::size_t i = 0; i < tests.size(); ++i) {
    if (clashes[i]) set_axis(tests[i], "log", (path++)->native().substr(shared));
  }
}

}  // namespace moebench
