#pragma once

#include "base/strings.hpp"
#include "record/rank_file.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// A run of moebench under the launcher, in a folder of its own.
class Launched {
 public:
  /// `command` is words separated by spaces; `more` are words that may hold spaces.
  Launched(int ranks, const std::string& command, const Words& environment = {},
           const Words& more = {})
      : outcome(launch_moebench(ranks, split(command, ' ') + more + Words{"--out", path()},
                                environment)) {}

  std::string path(const std::string& name = "") const { return scratch_.path("run/" + name); }
  std::string text(const std::string& name) const { return scratch_.read("run/" + name); }
  Rows table(const std::string& name) const { return read_csv(path(name)); }
  Rows cases(const Row& wanted = {}) const { return where(table("summary.csv"), wanted); }
  RankRecord rank(int number) const {
    return read_rank_file(path(fmt::format("raw/rank{:05}.h5", number)));
  }

  /// Exit status 0, with that many cases passed.
  testing::AssertionResult passed(std::size_t count) const {
    if (outcome.status == 0 && cases({{"status", "ok"}}).size() == count)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "exit " << outcome.status << "\n"
                                       << outcome.out << outcome.err;
  }

 private:
  Scratch scratch_;

 public:
  Outcome outcome;
};

/// The environment that makes flip_bit.cpp corrupt a run.
inline Words flipping(const std::string& setting) {
  return {"LD_PRELOAD=" FLIP_BIT_LIBRARY, "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0",
          "FLIP=" + setting};
}

}  // namespace moebench::test
