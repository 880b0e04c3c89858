#pragma once

#include "base/strings.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// The lines that moebench itself addressed to the user.
inline Words messages(const std::string& output) {
  Words lines = split(output, '\n');
  std::erase_if(lines, [](const std::string& line) { return !line.starts_with("moebench: "); });
  return lines;
}

/// Exit status 2, and one message, which has all those parts.
inline void expect_refusal(const Outcome& outcome, const Words& parts) {
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  const Words lines = messages(outcome.err);
  ASSERT_EQ(lines.size(), 1) << outcome.err;
  for (const std::string& part : parts) EXPECT_THAT(lines[0], HasSubstr(part));
}

}  // namespace moebench::test
