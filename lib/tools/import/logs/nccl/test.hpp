#pragma once

#include <array>

#include "tools/import/logs/log.hpp"
#include "tools/import/logs/operations.hpp"

namespace moebench {

/// The columns that a table's header names. Rows have 11 to 13 fields, and 21 with -I 1, which
/// has been tried only on a log made from its description.
struct NcclLayout {
  bool has_redop = true;
  bool has_root = true;
  /// Before 2.13 the fourth column is the largest error, which is rarely 0 in right data.
  bool counts_wrong = true;
  /// With -C 1 the time is that of the launch, and the bandwidths do not come from it.
  bool cpu_time = false;
  /// Of the out-of-place half of a row, and again of the in-place half.
  std::size_t half_columns = 4;
};

struct NcclHalf {
  Printed time_us, algbw, busbw;
  /// NaN for N/A.
  double wrong = no_value;
};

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

  bool whole() const { return halves_read == halves.size(); }
};

/// One run of an nccl-tests program, as its log has it.
struct NcclTest {
  std::size_t line = 0;
  /// By its "Collective test starting" line, which logs before 2.17 lack.
  std::string program;
  /// By the last command that the job echoed before it.
  const Operation* echoed = nullptr;
  /// What its heading adds to each key, and "backend".
  Texts axes;
  /// Its versions and its first GPU's name.
  Texts environment;
  /// Each rank's group and host.
  std::vector<std::pair<std::int64_t, std::string>> devices;
  NcclLayout layout;
  std::vector<NcclRow> rows;
  /// Lines within its table that look like rows and are none.
  std::vector<std::size_t> damaged_lines;
  /// The footer's two figures.
  std::optional<std::int64_t> out_of_bounds;
  std::optional<double> average_busbw;
  /// The first line that tells of a failure.
  std::string failure;

  bool finished() const { return out_of_bounds || average_busbw; }
};

/// The tests of a log, in the order of their first lines. The GPUs' names and what NCCL's debug
/// lines say go into the environment of `log.imported`.
std::vector<NcclTest> parse_nccl_log(Log& log);

/// What was run, as far as the log and the hints tell.
struct NcclCall {
  /// Null if not even the rows tell.
  const Operation* op = nullptr;
  int ranks = 0;
  double bus_factor = no_value;
};

/// `ranks` is 0 if the log lists no devices. Warns of each guess.
NcclCall identify_call(const NcclTest& test, int ranks, Log& log);

}  // namespace moebench
