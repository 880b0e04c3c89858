#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tools/nccl_tests/json_file.hpp"

namespace moebench {

/// Prints nccl-tests' log while the run goes on, and writes the file of -J. The tables of further
/// back ends follow at the end. All groups share a table, as they do in nccl-tests.
class LiveLog {
 public:
  /// `planned` has a case of each back end, and `environment` is rank 0's.
  LiveLog(const NcclTestsCall& call, std::span<const Case> planned,
          std::span<const LoggedRank> ranks, const Texts& environment);

  /// In the order of the plan, with the times of all groups.
  void add(Case measured);
  void finish();
  bool too_slow() const;

 private:
  struct Test {
    std::string backend;
    NcclTestsTable table;
    /// A case that waits for its other placement.
    std::optional<Case> half;
    std::string unprinted;
  };
  void add_row(Test& test, const Cases& placements);
  static void print(Test& test);

  std::vector<Test> tests_;
  std::optional<NcclTestsJson> json_;
};

}  // namespace moebench
