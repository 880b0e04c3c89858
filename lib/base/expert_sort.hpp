#pragma once

#include <cstddef>
#include <cstdint>

// The two sorts of the MoE baseline, on arrays in a device's memory. Beside its rows a rank sends
// *lists*, one after another for each rank: a word that the sorts leave alone, and then the
// selection (token * topk + slot) of each row.

namespace moebench {

/// A stable sort of a rank's selections by expert, which also sorts them by rank.
struct SelectionSort {
  const std::int32_t* ids = nullptr;
  std::size_t selections = 0;
  std::size_t experts = 0;
  int ranks = 1;
  /// The rows for each expert. One more word follows, which is 0 unless an id is unknown; the
  /// other results then mean nothing.
  std::int32_t* counts = nullptr;
  /// Each selection's row among those sent, or -1.
  std::int32_t* places = nullptr;
  std::int32_t* lists = nullptr;
};

/// The rows that one source has for one expert.
struct RowRun {
  /// Where they start when ordered by expert, and as they are received.
  std::int32_t ordered;
  std::int32_t received;
};

/// Rows arrive by source and then expert, and must end up by expert and then source.
struct RowOrdering {
  /// By expert and then source. One more follows, which starts after the last row.
  const RowRun* runs = nullptr;
  std::size_t run_count = 0;
  int ranks = 1;
  std::size_t rows = 0;
  const std::int32_t* lists = nullptr;
  /// For each final row, its place among those received, and its source and selection.
  std::int32_t* order = nullptr;
  std::int32_t* origins = nullptr;
};

}  // namespace moebench
