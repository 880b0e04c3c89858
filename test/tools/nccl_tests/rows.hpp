#pragma once

#include "support/launched.hpp"
#include "support/messages.hpp"

namespace moebench::test {

using ::testing::ContainsRegex;
using ::testing::MatchesRegex;

/// The fields of each line that is no comment. Each must be a row as scripts expect one.
inline std::vector<Words> rows_of(const std::string& log) {
  std::vector<Words> rows;
  for (const std::string& line : split(log, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    EXPECT_THAT(line, MatchesRegex("( +[0-9]+){2} +[a-z0-9]+ +[a-z]+ +-?[0-9]+"
                                   "(( +[0-9]+(\\.[0-9]+)?){3} +([0-9]+|N/A)){2}"));
    std::erase(rows.emplace_back(split(line, ' ')), "");
  }
  return rows;
}

inline Words column(const std::string& log, std::size_t index) {
  Words cells;
  for (const Words& row : rows_of(log)) cells.push_back(row.at(index));
  return cells;
}

inline Words called(const std::string& program, const std::string& flags) {
  return Words{LINKS_DIR "/" + program} + split(flags, ' ');
}

}  // namespace moebench::test
