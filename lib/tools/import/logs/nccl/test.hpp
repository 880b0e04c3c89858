#pragma once

#include <array>

#include "tools/import/logs/log.hpp"
#include "tools/import/logs/operations.hpp"

namespace moebench {

/// The columns of a table. Rows have 11 to 13 fields, 9 with one placement, and 21 with -I 1.
struct NcclLayout {
  /// Unknown without a header, since some programs leave the column blank.
  std::optional<bool> has_redop;
  bool has_root = true;
  /// Before 2.13 the fourth column is the largest error, which is rarely 0 in right data.
  bool counts_wrong = true;
  /// With -C 1 the time is that of the launch, and the bandwidths do not come from it.
  bool cpu_time = false;
  /// Until 2019 times were in milliseconds.
  double time_unit_us = 1;
  /// Of the out-of-place half of a row, and again of the in-place half.
  std::size_t half_columns = 4;
  std::size_t halves = 2;
  /// Of a table with one half.
  bool in_place = false;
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
};

struct NcclDevice {
  int rank = 0;
  std::int64_t group = 0;
  std::string host;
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
  /// Its versions.
  Texts environment;
  /// People leave some out of a long list.
  std::vector<NcclDevice> devices;
  NcclLayout layout;
  std::vector<NcclRow> rows;
  /// Lines within its table that look like rows and are none.
  std::vector<std::size_t> damaged_lines;
  /// The footer's two figures.
  std::optional<std::int64_t> out_of_bounds;
  std::optional<double> average_busbw;
  /// The first line that tells of a failure.
  std::string failure;
  /// How many tasks wrote it at once, each believing to be rank 0.
  int copies = 1;
  bool finished = false;

  bool whole(const NcclRow& row) const { return row.halves_read == layout.halves; }
};

/// Nothing if the words are no header.
std::optional<NcclLayout> layout_of_header(LogWords words);
/// Of a whole row that has no header above it; nothing if the words are none.
std::optional<NcclLayout> layout_of_row(LogWords words);
/// Whether the words begin with a size, a count and a type.
bool starts_like_row(LogWords words);
/// With the halves that the words have.
std::optional<NcclRow> start_row(LogWords words, const NcclLayout& layout);
/// nccl-tests writes a row in three parts, and other output can come between them. This takes the
/// halves that the words start with, and is false if there are none.
bool resume_row(NcclRow& row, LogWords words, const NcclLayout& layout);

/// "2.28.3" for 22803.
std::string nccl_version_of(std::int64_t code);

/// What was run, as far as the log and the hints tell.
struct NcclCall {
  /// Null if not even the rows tell.
  const Operation* op = nullptr;
  int ranks = 0;
  int nodes = 0;
  /// Empty where the log names only some of the hosts of a test that ran.
  std::set<std::string> hosts;
  double bus_factor = no_value;
};

/// Brings the rows' algbw to today's meaning, and warns of each guess.
NcclCall identify_call(NcclTest& test, Log& log);

/// Adds the test's cases to the import.
void add_nccl_test(NcclTest& test, Log& log);

}  // namespace moebench
