#pragma once

#include "tools/import/logs/log.hpp"

// The matrices that nvbandwidth and p2pBandwidthLatencyTest print.
namespace moebench {

struct GpuMatrix {
  std::size_t line = 0;
  std::string title;
  std::size_t columns = 0;
  /// By their number. A cell is NaN for "N/A".
  std::map<std::size_t, std::vector<Printed>> rows;

  /// Takes the log's line if it is the columns' numbers or a whole row that is still missing.
  bool take_line(Log& log);
};

/// What a matrix measured.
struct MatrixTest {
  enum class Cells { row_to_column, column_to_row, host_to_gpu, gpu_to_host, fanin, fanout };

  Cells cells = Cells::row_to_column;
  /// "engine" or "kernel".
  std::string route;
  /// The words for how it differs from the copies of `moebench p2p`.
  std::vector<std::string> mode;
  /// Whether a cell is the sum of both directions.
  bool both_ways = false;
  /// What makes microseconds of a latency; 0 for GB/s.
  double latency_unit = 0;
  /// A matrix of 0 and 1, where the log has one.
  const GpuMatrix* peer_access = nullptr;
  std::string note;
};

/// Adds a case for each cell off the diagonal. `key` has the ranks, nodes, size and any host.
void add_matrix(Log& log, const GpuMatrix& matrix, const MatrixTest& test, CaseKey key);

/// That of --size, or else `logged` if it is positive, or else `usual` with a warning.
std::uint64_t size_of_copies(Log& log, std::size_t line, std::int64_t logged, std::uint64_t usual);

}  // namespace moebench
