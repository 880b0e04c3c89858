#pragma once

#include <compare>

#include "tools/import/rank_sets.hpp"

namespace moebench {

/// Each rank's samples of the all-reduce's modes, and of the stream-scope test.
class RawAsync {
 public:
  void read(TableReader& table);
  void finish(Harvest& harvest);

  struct Key {
    /// Empty for the stream-scope test.
    std::string mode;
    bool blocking = false;
    std::uint64_t size_bytes = 0;
    auto operator<=>(const Key&) const = default;
  };
  struct Samples {
    std::map<std::string, std::vector<double>> series;
    std::size_t rows = 0;
    /// Where the first wrong sample is; empty if there is none.
    std::string wrong_at;
  };

 private:
  RankSets<Key, Samples> sets_;
};

}  // namespace moebench
