#pragma once

#include <string>
#include <vector>

#include "text/line_reader.hpp"
#include "tools/import/harvest.hpp"
#include "tools/import/printed.hpp"

namespace moebench {

/// One table of an OSU micro-benchmark, as its log has it.
struct OsuTest {
  struct Row {
    std::uint64_t size = 0;
    /// One for each of `columns`; NaN for the validation.
    std::vector<Printed> cells;
    /// Nothing without validation.
    std::optional<bool> valid;
  };

  std::size_t line = 0;
  /// "MPI-CUDA", "Non-blocking Allreduce Latency" and "v7.5".
  std::string library;
  std::string title;
  std::string version;
  /// Empty before 7.0.
  std::string datatype;
  /// "DD", "HD" and so on, where the log says on which side each buffer lies.
  std::string buffers;
  int pairs = 0;
  /// Each rank's host, from Intel MPI's start-up messages.
  std::vector<std::string> hosts;
  bool has_size = true;
  /// The `column_key` of each column after the size.
  std::vector<std::string> columns;
  std::vector<Row> rows;
  std::vector<std::size_t> damaged_lines;
  /// The first line after its header that tells of a failure.
  std::string failure;
};

std::vector<OsuTest> parse_osu_log(LineReader& lines);

/// Adds the log's tables as `coll`, `p2p` and `async` cases. False if it has none; throws
/// InputError if all are of benchmarks that moebench has no cases for.
bool read_osu_log(LineReader& lines, const LogHints& hints, Harvest& harvest);

}  // namespace moebench
