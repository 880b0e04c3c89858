#pragma once

#include <compare>

#include "tools/import/rank_sets.hpp"

namespace moebench {

/// The files `<op>_perf_rank<N>.csv`.
class RawMoe {
 public:
  void read(TableReader& table);
  void finish(Harvest& harvest);

  /// What the rows of a case agree in. Its two metrics are one case, as in a live run.
  struct Key {
    std::string op, dtype, case_id;
    std::int64_t ranks = 0, bytes = 0, tokens = 0, hidden = 0, topk = 0, experts_per_rank = 0;
    /// Facts, which enter the key of the case only where nothing else tells two apart.
    Facts settings;
    auto operator<=>(const Key&) const = default;
  };
  struct Times {
    double slowest_us = 0;
    double first_worker_us = 0;
  };
  /// By the series of the metric.
  using Metrics = std::map<std::string, Times>;

 private:
  RankSets<Key, Metrics> sets_;
};

}  // namespace moebench
