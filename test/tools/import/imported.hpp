#pragma once

#include <fmt/core.h>

#include "base/files.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// One of the valid inputs that the fuzzers start from.
inline std::string sample(const std::string& name) {
  return read_bytes(source_path("test/fuzz/seeds/" + name), mib);
}

/// With each `from` replaced. The test fails if there is none.
inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  EXPECT_THAT(text, HasSubstr(std::string(from)));
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

/// Runs the real command, each time into a new run.
class Import : public ::testing::Test {
 protected:
  std::string put(const std::string& name, std::string_view content) const {
    return scratch.write("in/" + name, content);
  }
  Outcome attempt(const Words& words) {
    run = scratch.path("run" + std::to_string(++runs_));
    return run_moebench(Words{"import", "--out", run} + words);
  }
  /// The rows of summary.csv.
  Rows import(const Words& words) {
    const Outcome outcome = attempt(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    warnings = outcome.err;
    return table("summary.csv");
  }
  Rows import_folder() { return import({scratch.path("in")}); }
  Rows import_text(std::string_view text, const Words& options = {}) {
    return import(Words{scratch.write("input.txt", text)} + options);
  }
  std::string refusal_of(const std::string& path) {
    const Outcome outcome = attempt({path});
    EXPECT_EQ(outcome.status, 2) << outcome.out;
    EXPECT_FALSE(std::filesystem::exists(run));
    return outcome.err;
  }
  Rows table(const std::string& name) const { return read_csv(run + "/" + name); }
  std::string text(const std::string& name) const { return read_bytes(run + "/" + name, gib); }

  Scratch scratch;
  std::string run;
  std::string warnings;

 private:
  int runs_ = 0;
};

}  // namespace moebench::test
