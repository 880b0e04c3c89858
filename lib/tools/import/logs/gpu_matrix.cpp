#include "tools/import/logs/gpu_matrix.hpp"

#include <cmath>

namespace moebench {
namespace {

using Cells = MatrixTest::Cells;

bool counts_from_zero(LogWords words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] != std::to_string(i)) return false;
  }
  return !words.empty();
}

/// Gives `key` the ends of a cell, and returns the number of copies that its rate sums.
int place_cell(CaseKey& key, const MatrixTest& test, std::size_t row, std::size_t column) {
  const std::string own = std::to_string(column), other = std::to_string(row);
  if (test.cells >= Cells::fanin) {
    key.op = "pattern";
    key.axes[keys::pattern] = (test.cells == Cells::fanin ? "fanin_to_" : "fanout_from_") + own;
    key.axes[keys::numa] = "-1";
    return std::max(key.ranks - 1, 1);
  }
  const bool receives = test.cells == Cells::row_to_column || test.cells == Cells::host_to_gpu;
  key.axes[receives ? keys::dst : keys::src] = own;
  if (test.cells <= Cells::column_to_row) {
    key.axes[receives ? keys::src : keys::dst] = other;
  } else {
    key.axes[keys::route] = receives ? "host_to_device" : "device_to_host";
  }
  return test.both_ways ? 2 : 1;
}

void add_cell(Log& log, const CaseKey& key, const MatrixTest& test, double value, int edges) {
  // A case takes a thousand times the memory of its cell.
  constexpr std::size_t most_cells = 100'000;
  if (log.imported.tests.back().sweeps.size() >= most_cells)
    throw InputError("{} has over {} cells in one run's matrices; split it", log.name(),
                     most_cells);
  Sweep& sweep = log.sweep(key);
  if (test.latency_unit == 0) sweep.common.facts[keys::bus_factor] = edges;
  if (key.op == "pattern") sweep.common.facts[keys::edges] = edges;
  const double time_us = test.latency_unit > 0
                             ? value * test.latency_unit
                             : edges * static_cast<double>(key.size_bytes) / value / 1e3;
  sweep.readings.push_back(time_us > 0 && std::isfinite(time_us)
                               ? Reading{key.size_bytes, time_us, Status::ok, test.note}
                               : Reading{key.size_bytes, no_value, Status::skipped,
                                         "the log has no figure, as without peer access"});
}

}  // namespace

bool GpuMatrix::take_line(Log& log) {
  constexpr std::int64_t most_gpus = 1024;
  const LogWords words = log.words();
  if (const LogWords numbers = words.subspan(is_digit(words[0][0]) ? 0 : 1);
      columns == 0 && counts_from_zero(numbers)) {
    columns = numbers.size();
    return true;
  }
  const std::int64_t row = to_integer(words[0]).value_or(-1);
  if (row < 0 || row >= most_gpus || rows.contains(row)) return false;
  std::vector<Printed> cells;
  // A remark can follow the cells.
  for (const std::string_view word : words.subspan(1)) {
    const auto cell = word == "N/A" ? Printed() : to_printed(word);
    if (!cell) break;
    cells.push_back(*cell);
  }
  if (cells.empty() || (columns > 0 && cells.size() != columns)) return false;
  // A last cell with fewer decimals than the others, or than the usual two, was cut off.
  double usual_slack = 0.005;
  for (const Printed& cell : std::span(cells).first(cells.size() - 1))
    usual_slack = std::max(usual_slack, cell.slack);
  if (cells.back().slack > usual_slack) return false;
  columns = cells.size();
  rows[row] = std::move(cells);
  log.use();
  return true;
}

void add_matrix(Log& log, const GpuMatrix& matrix, const MatrixTest& test, CaseKey key) {
  const bool square = test.cells <= Cells::column_to_row;
  const std::size_t rows = square ? matrix.columns : 1;
  const auto end = matrix.rows.lower_bound(rows);
  if (end == matrix.rows.begin() || (square && rows < 2))
    return log.leave_out(matrix.line, "the matrix has no whole row about two ends of a copy");
  if (matrix.rows.size() != rows || end != matrix.rows.end()) {
    log.warn(matrix.line, "the matrix should have {}, but {} of {} whole ones could be used",
             counted(rows, "row"), std::distance(matrix.rows.begin(), end), matrix.rows.size());
  }
  key.benchmark = "p2p";
  key.op = test.latency_unit > 0 ? "latency" : "copy";
  key.backend = "ipc";
  key.dtype = "uint8";
  key.ranks = std::max(key.ranks, static_cast<int>(matrix.columns));
  key.axes[keys::route] = test.route;
  const auto in_mode = [&](CaseKey own, const char* last) {
    const std::string mode(trim(join(test.mode, " ") + last));
    if (!mode.empty()) own.axes[keys::mode] = mode;
    return own;
  };
  for (const auto& [row, cells] : std::ranges::subrange(matrix.rows.begin(), end)) {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      if (square && column == row) continue;
      CaseKey own = in_mode(key, test.both_ways ? " both ways summed" : "");
      add_cell(log, own, test, cells[column].value, place_cell(own, test, row, column));
      if (const GpuMatrix* access = test.peer_access;
          access != nullptr && access->rows.contains(row) && column < access->columns) {
        log.sweep(own).common.facts[keys::peer_access] = access->rows.at(row)[column].value;
      }
      // The one pair that a live run tests in this way.
      if (!square || !test.both_ways || row != 0 || column != 1) continue;
      own = in_mode(key, "");
      own.op = "pattern";
      own.axes.insert({{keys::pattern, "bidirectional_0_1"}, {keys::numa, "-1"}});
      add_cell(log, own, test, cells[column].value, 2);
    }
  }
}

std::uint64_t size_of_copies(Log& log, std::size_t line, std::int64_t logged, std::uint64_t usual) {
  if (const std::int64_t given = log.hinted("--size"); given > 0) return given;
  if (logged > 0) return logged;
  log.warn(line,
           "the log does not tell the size of a copy, so times assume the tool's default, {} "
           "bytes; rates are as printed. Give any other with --size",
           usual);
  return usual;
}

}  // namespace moebench
