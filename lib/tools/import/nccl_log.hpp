#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/import/harvest.hpp"
#include "tools/import/nccl_row.hpp"
#include "tools/import/operations.hpp"

namespace moebench {

/// One run of an nccl-tests program, as its log has it.
struct NcclTest {
  struct Device {
    std::int64_t group = 0;
    std::string host;
  };

  std::size_t line = 0;
  /// By its "Collective test starting" line, which logs before 2.17 lack.
  std::string program;
  /// By the last command that the job echoed before it.
  const Operation* echoed = nullptr;
  /// What its heading adds to each key, and "backend".
  Texts axes;
  /// Its versions and its first GPU's name.
  Texts environment;
  std::vector<Device> devices;
  std::optional<NcclLayout> layout;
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

/// The tests of a log, in the order of their first lines.
std::vector<NcclTest> parse_nccl_log(LineReader& lines);

/// What was run, as far as the log and the hints tell.
struct NcclCall {
  /// Null if not even the rows tell.
  const Operation* op = nullptr;
  int ranks = 0;
  double bus_factor = no_value;
};

/// `ranks` is 0 if the log lists no devices. Warns of each guess.
NcclCall identify_call(const NcclTest& test, int ranks, const std::filesystem::path& file,
                       const LogHints& hints, Harvest& harvest);

/// Adds the log's tests as `coll` cases. False if it has none.
bool read_nccl_log(LineReader& lines, const LogHints& hints, Harvest& harvest);

}  // namespace moebench
