// The Intel MPI Benchmarks.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "tools/import/logs/log.hpp"
#include "tools/import/logs/operations.hpp"

namespace moebench {
namespace {

/// What the head of a log says of all its tables.
struct ImbJob {
  std::string backend = "mpi", type = "byte", reduced_type = "float";
  /// The benchmark that a line last named, for a table whose title was left out.
  std::string mentioned;
  /// Whether the footer is still due.
  bool running = false;
};

struct ImbTable {
  std::size_t line = 0;
  std::string name;
  int ranks = 0;
  /// Whether several groups ran at once, and whether ranks sat out.
  bool groups = false, idle = false;
  std::vector<std::string> columns;
  /// The column of each case's time. A message rate stands for the time of `edges` messages.
  std::vector<std::pair<std::string, CaseRecord>> cases;
  int edges = 0;
  std::uint64_t shares = 1;

  std::size_t column(std::string_view title) const {
    return std::ranges::find(columns, title) - columns.begin();
  }
  bool has(std::string_view title) const { return column(title) < columns.size(); }
};

/// A live case has the time of the slowest rank.
const char* slowest_column(const ImbTable& table) {
  return table.has("t_max[usec]") ? "t_max[usec]" : "t[usec]";
}

void plan_imb_pairs(ImbTable& table, const std::string& name, CaseKey key) {
  const bool band = name.ends_with("band"), one_way = name == "uniband";
  const bool pair = key.ranks <= 2;
  key.benchmark = "p2p";
  key.dtype = "uint8";
  key.ranks = std::max(key.ranks, 2);
  table.edges = one_way ? key.ranks / 2 : key.ranks / 2 * 2;
  // Others time the same copies as PingPong and PingPing in another way.
  if (name.ends_with("source") || (name == "biband" && pair)) key.axes[keys::mode] = name;
  Facts facts{{keys::bus_factor, table.edges}};
  if (name.starts_with("pingpong") || (one_way && pair)) {
    key.op = one_way ? "copy" : "latency";
    key.axes.insert({{keys::src, "0"}, {keys::dst, "1"}});
    facts[keys::bus_factor] = 1;
  } else {
    key.op = "pattern";
    key.axes[keys::pattern] = one_way ? "pairs_across_halves"
                              : pair  ? "bidirectional_0_1"
                                      : "bisection";
    key.axes[keys::numa] = "-1";
    facts[keys::edges] = table.edges;
  }
  table.cases = {{band ? "Msg/sec" : slowest_column(table), {.key = key, .facts = facts}}};
}

void plan_imb_collective(ImbTable& table, const Operation& op, bool overlapped, CaseKey key) {
  // IMB's size is one rank's share, except that Reduce_scatter's is the whole input.
  if (op.shared() && op.name != "reduce_scatter") {
    if (key.ranks == 0) key.axes[keys::size_of] = "share";
    table.shares = std::max(key.ranks, 1);
  }
  if (!overlapped) {
    key.benchmark = "coll";
    op.describe(key, "sum", 0, false);
    const double factor = op.bus_factor(key.ranks);
    table.cases = {{slowest_column(table), {.key = key}}};
    if (!std::isnan(factor)) table.cases[0].second.facts[keys::bus_factor] = factor;
    return;
  }
  key.benchmark = "async";
  key.op = "overlap";
  if (op.like == CollOp::barrier) key.dtype.clear();
  if (op.like != CollOp::allreduce) key.axes[keys::collective] = op.name;
  for (const auto& [mode, column] : {std::pair(op.name + "_alone", "t_pure[usec]"),
                                     {"compute_alone", "t_CPU[usec]"},
                                     {"together", "t_ovrl[usec]"}}) {
    key.axes[keys::mode] = mode;
    table.cases.push_back({column, {.key = key}});
  }
}

bool is_imb_pair_test(const std::string& name) {
  return name.starts_with("pingpong") || name.starts_with("pingping") || name == "uniband" ||
         name == "biband";
}

/// Finds the cases of a table whose header has just been read.
void plan_imb_table(Log& log, const ImbJob& job, ImbTable& table) {
  if (table.name.empty()) {
    table.name = !log.hints.op.empty() ? log.hints.op : job.mentioned;
    if (table.name.empty() && table.has("t[usec]")) table.name = "PingPong";
    log.imported.hints_needed.insert("--op");
    if (table.name.empty()) return log.leave_out(table.line, "the table has no title; give --op");
    if (log.hints.op.empty())
      log.warn(table.line, "the table has no title; taken for {}", table.name);
  }
  const std::string name = lower(table.name);
  const bool overlapped = table.has("t_ovrl[usec]"), pairs = is_imb_pair_test(name);
  const Operation* op = find_operation(overlapped && name[0] == 'i' ? name.substr(1) : name);
  CaseKey key{.backend = job.backend, .ranks = table.ranks};
  if (key.ranks == 0 && !name.starts_with("ping")) key.ranks = log.hinted_ranks();
  // Which of the nodes a part of the ranks is on, the log does not tell.
  if ((!table.idle && !table.groups) || log.hints.nodes == 1) key.nodes = log.hinted_nodes();
  if (table.groups) key.axes[keys::group] = "slowest";
  if (pairs && !name.ends_with("mt")) {
    plan_imb_pairs(table, name, key);
  } else if (op != nullptr) {
    key.dtype = dtype_of(reduces(op->like) ? job.reduced_type : job.type);
    if (key.dtype == "byte") key.dtype = "uint8";
    plan_imb_collective(table, *op, overlapped, key);
    if (key.ranks == 0)
      log.warn(table.line, "the log does not tell the number of ranks; give --ranks");
  }
  std::erase_if(table.cases, [&](const auto& one) { return !table.has(one.first); });
  if (table.cases.empty())
    return log.leave_out(table.line,
                         fmt::format("moebench has no cases like IMB's {}", table.name));
  log.begin_test(table.line);
}

/// False if the line is no row of the table.
bool read_imb_row(Log& log, const ImbTable& table) {
  const LogWords words = log.words();
  std::vector<double> cells;
  for (const std::string_view word : words) {
    const auto cell = to_printed(word);
    if (!cell) break;
    cells.push_back(cell->value);
  }
  const auto cell = [&](const char* title) {
    return table.has(title) && table.column(title) < cells.size() ? cells[table.column(title)] : 0;
  };
  // As "time-out.;", "out-of-mem.;" or "int-overflow;".
  const bool skipped = !cells.empty() && cells.size() == table.column("bytes") + 1 &&
                       cells.size() < words.size() && words[cells.size()].ends_with(';');
  if (!skipped && cells.size() != table.columns.size()) return false;
  const double size = cell("bytes") * static_cast<double>(table.shares);
  if (!(size <= most_imported_bytes) || size != std::floor(size)) return false;
  // The last cell may have been cut off. Mbytes are 2^20 bytes in older versions.
  if (table.has("Msg/sec") && (cell("Msg/sec") + 1) * size / 1e6 < cell("Mbytes/sec") * 0.9)
    return false;
  for (auto [column, record] : table.cases) {
    Reading reading{static_cast<std::uint64_t>(size), cell(column.c_str())};
    if (column == "Msg/sec") reading.time_us = table.edges * 1e6 / reading.time_us;
    if (skipped || !std::isfinite(reading.time_us)) {
      reading = {reading.size_bytes, no_value, Status::skipped, excerpt(log.from(cells.size()))};
    } else if (cell("defects") != 0) {
      reading.status = Status::wrong;
      reading.note = "IMB found defects";
    } else if (!table.has("defects") && table.has("bytes")) {
      reading.note = unchecked_note;
    }
    if (table.has("Group")) record.key.axes[keys::group] = excerpt(words[0]);
    Sweep& sweep = log.sweep(record.key);
    sweep.common.facts = record.facts;
    sweep.readings.push_back(std::move(reading));
  }
  if (skipped && !table.cases.empty())
    log.warn(log.line(), "IMB skipped this size: {}", excerpt(log.from(cells.size())));
  return true;
}

int imb_ranks(std::string_view word) {
  const std::int64_t count = to_integer(word.substr(0, word.find(';'))).value_or(0);
  return count > 0 && count <= most_imported_ranks ? static_cast<int>(count) : 0;
}

void read_imb(Log& log) {
  ImbJob job;
  ImbTable table;
  const auto finish = [&] {
    if (job.running)
      log.warn(log.line(), "IMB's output ends without its last line, so tests may be missing");
  };
  while (log.next()) {
    const LogWords words = log.words();
    const std::string_view text = log.from(0);
    const auto says = [&](const char* part) { return text.find(part) != text.npos; };
    if (is_digit(text[0])) {
      if (!table.columns.empty() && read_imb_row(log, table)) log.use();
    } else if (text.starts_with("Intel") && says("MPI Benchmark")) {
      finish();
      job = {.backend = says("(GPU)") ? "cuda-mpi" : "mpi", .running = true};
    } else if (words[0] == "Benchmarking" && words.size() > 1) {
      const bool multi = words[1].starts_with("Multi-");
      table = {log.line(), excerpt(words[1].substr(multi ? 6 : 0)), 0, multi};
    } else if (says("#repetitions") || text.starts_with("repetitions t_")) {
      if (!table.columns.empty() || table.line == 0) table = {log.line()};
      for (const std::string_view word : words.first(std::min<std::size_t>(words.size(), 16)))
        table.columns.emplace_back(word.substr(word[0] == '#' ? 1 : 0));
      plan_imb_table(log, job, table);
      job.mentioned.clear();
    } else if (says("processes = ") || says(" groups of ")) {
      if (!table.columns.empty() || table.line == 0) table = {log.line()};
      table.groups = table.groups || says(" groups of ");
      table.ranks = imb_ranks(word_after(words, says(" groups of ") ? "of" : "="));
    } else if (says("waiting in MPI_Barrier")) {
      table.idle = true;
    } else if (words[0] == "MPI_Datatype") {
      (says("reductions") ? job.reduced_type : job.type) = excerpt(words.back());
    } else if (says("entering MPI_Finalize")) {
      job.running = false;
      table = {};
    } else {
      const std::string_view memory = word_after(words, "-mem_alloc_type");
      if (memory == "cpu" || memory == "host") job.backend = "mpi";
      for (const std::string_view word : says("IMB-") || words.size() == 1 ? words : LogWords()) {
        const auto in_name = [](unsigned char c) { return std::isalpha(c) != 0 || c == '_'; };
        const std::string name(word.begin(), std::ranges::find_if_not(word, in_name));
        if (is_imb_pair_test(lower(name)) || find_operation(name) != nullptr || name == "Exchange")
          job.mentioned = excerpt(name);
      }
    }
  }
  finish();
}

}  // namespace

LogFormat imb_format() {
  return {"IMB",
          {"Intel(R) MPI Benchmark", "Intel (R) MPI Benchmark", "Benchmarking PingPong",
           "processes = ", "bytes #repetitions", "Group #bytes", "repetitions t_"},
          read_imb};
}

}  // namespace moebench
