#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tools/import/log_lines.hpp"
#include "tools/import/printed.hpp"

namespace moebench {

/// The columns that a table's header names.
struct NcclLayout {
  bool has_redop = true;
  bool has_root = true;
  /// Before 2.13 the fourth column is the largest error, which is rarely 0 in right data.
  bool counts_wrong = true;
  /// With -C 1 the time is that of the launch, and the bandwidths do not come from it.
  bool cpu_time = false;
  /// Of the out-of-place half of a row, and again of the in-place half.
  std::size_t half_columns = 4;

  /// Nothing if the words, which follow the "#", are no header.
  static std::optional<NcclLayout> of(LogWords words);
};

struct NcclHalf {
  Printed time_us;
  Printed algbw;
  Printed busbw;
  /// NaN for N/A.
  double wrong = no_value;
};

/// nccl-tests writes a row in three parts, and other output can come between them.
struct NcclRow {
  std::size_t line = 0;
  std::uint64_t size_bytes = 0;
  std::uint64_t count = 0;
  std::string type;
  /// Empty where there is none.
  std::string redop;
  int root = -1;
  /// Out of place, then in place.
  std::array<NcclHalf, 2> halves;
  std::size_t halves_read = 0;

  /// Nothing if the words start no row.
  static std::optional<NcclRow> start(LogWords words, const NcclLayout& layout);
  /// Takes the halves that the words start with. False if there are none.
  bool resume(LogWords words, const NcclLayout& layout);
  bool whole() const { return halves_read == halves.size(); }
};

}  // namespace moebench
