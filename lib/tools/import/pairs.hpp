#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/import/harvest.hpp"

namespace moebench {

/// How the logs that list two hosts are named after them. That tells the pair of a log whose job
/// failed before it listed any.
class PairNames {
 public:
  explicit PairNames(std::span<const LoggedTest> tests);

  /// The two hosts, sorted, if the file is named in the same way as another log.
  std::vector<std::string> by_pattern(const std::filesystem::path& file) const;
  /// The same, or else the two known hosts that its name holds.
  std::vector<std::string> by_any_sign(const std::filesystem::path& file) const;

 private:
  struct Pattern {
    std::string before, between, after;
    auto operator<=>(const Pattern&) const = default;
  };

  std::set<Pattern> patterns_;
  std::set<std::string, std::less<>> hosts_;
};

/// Gives the tests that list no hosts, or that ended within the list, those of the file's other
/// tests or of its name.
void complete_hosts(std::span<LoggedTest> tests, const PairNames& names);

/// A failed test, for the log of a pair that holds nothing readable.
LoggedTest silent_pair(const std::filesystem::path& file, std::vector<std::string> hosts);

}  // namespace moebench
