#pragma once

#include "record/rank_file.hpp"
#include "report/report.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {

/// A run whose numbers the test chooses.
class MadeRun {
 public:
  explicit MadeRun(int count, int ranks_per_node = 8) : ranks(count) {
    for (int rank = 0; rank < count; ++rank) {
      const std::string node = std::to_string(rank / ranks_per_node);
      ranks[rank] = {rank, count, {{"host", "n" + node}, {"node", node}, {"run_id", "a"}}};
    }
  }

  /// A finished case of one rank, to be filled in further.
  CaseRecord& add(int rank, CaseKey key, int participants, std::vector<double> times) {
    key.ranks = static_cast<int>(ranks.size());
    auto& cases = ranks[rank].cases;
    cases.push_back({.key = std::move(key), .participants = participants, .status = Status::ok});
    cases.back().series[keys::time_us].values = std::move(times);
    return cases.back();
  }

  std::string rank_file(int rank) const {
    return scratch.path(fmt::format("run/raw/rank{:05}.h5", rank));
  }
  void store() const {
    for (const RankRecord& rank : ranks) write_rank_file(rank_file(rank.rank), rank);
  }
  Report report_stored() const { return write_report({scratch.path("run")}, scratch.path("run")); }
  Report report() const {
    store();
    return report_stored();
  }
  Rows table(const std::string& name) const { return read_csv(scratch.path("run/" + name)); }
  std::string text(const std::string& name) const { return scratch.read("run/" + name); }

  Scratch scratch;
  std::vector<RankRecord> ranks;
};

}  // namespace moebench::test
