#include <algorithm>
#include <bit>
#include <cmath>

#include "text/table_reader.hpp"
#include "tools/import/logs/log.hpp"
#include "tools/import/logs/operations.hpp"

namespace moebench {
namespace {

/// What stands above a table of an OSU micro-benchmark. Several datatypes share one.
struct OsuHeading {
  /// "MPI-CUDA", "Non-blocking Allreduce Latency" and "7.5".
  std::string library, title, version;
  /// Empty before 7.0.
  std::string datatype;
  /// "DD", "HD" and so on, where the log says on which side each buffer lies.
  std::string buffers;
  int pairs = 0;
  /// Each rank's host, from Intel MPI's start-up messages.
  std::vector<std::string> hosts;
  /// Whether the title is missing, and was made up from the columns.
  bool guessed = false;
  bool has_size = true;
  /// The `column_key` of each column after the size.
  std::vector<std::string> columns;
};

struct OsuRow {
  std::uint64_t size = 0;
  /// One for each of the columns; NaN for the validation.
  std::vector<Printed> cells;
  /// Nothing without validation.
  std::optional<bool> valid;
  std::size_t line = 0;
};

struct OsuTable : OsuHeading {
  std::size_t line = 0;
  std::vector<OsuRow> rows;
  /// The first line that is part of a row, or 0, and the first that tells of a failure.
  std::size_t damaged_line = 0;
  std::string failure;
};

/// OSU has no footer, so only the launcher's or the library's last words show an early end. A
/// table that was cut between two rows looks whole.
constexpr auto failure_signs = std::to_array<std::string_view>(
    {"mpi_abort", "bad termination", "exited on signal", "srun: error", "segmentation fault",
     "cancelled at", "validation error", "fatal error", "an error occurred in mpi"});

/// Names have spaces, as in "Avg Latency(us)" and "Bandwidth (MB/s)". Each ends with its unit or is
/// one of a few single words.
std::vector<std::string> column_names(LogWords words) {
  constexpr std::size_t most_columns = 32;
  std::vector<std::string> names;
  std::string name;
  for (const std::string_view word : words) {
    name += column_key(word);
    if (name.ends_with(')') || name.ends_with("/s") || name == "iterations" || name == "validation")
      names.push_back(std::exchange(name, {}));
  }
  if (names.size() > most_columns) names.clear();
  return names;
}

OsuHeading read_title(LogWords words) {
  OsuHeading heading{.library = excerpt(words[1])};
  for (const std::string_view word : words.subspan(2)) {
    if (word == "Test") break;
    heading.title = excerpt(heading.title + (heading.title.empty() ? "" : " ") + std::string(word));
  }
  if (words.back().starts_with('v')) heading.version = excerpt(words.back().substr(1));
  return heading;
}

/// For an excerpt that begins below its title. Empty if not even --op tells the collective.
std::string guess_title(const std::string& column, Log& log) {
  if (column == "latency(us)") return "Latency";
  if (column == "bandwidth(mb/s)") return "Bandwidth";
  if (column == "bibandwidth(mb/s)") return "Bi-Directional Bandwidth";
  log.imported.hints_needed.insert("--op");
  if (log.hints.op.empty()) return {};
  return (column == "overall(us)" ? "Non-blocking " : "") + log.hints.op;
}

/// False if the line is not one of those between a title and its rows.
bool read_heading(Log& log, std::vector<OsuTable>& tables) {
  const LogWords words = log.words();
  if (words.size() < 2) return false;
  const bool has_size = words[0] == "Size";
  std::vector<std::string> columns;
  if (has_size || words[0] == "Avg" || words[0] == "Overall(us)")
    columns = column_names(words.subspan(has_size ? 1 : 0));
  const bool buffers = words[0] == "Send" && words[1] == "Buffer";
  if (tables.empty() && (buffers || (has_size && !columns.empty())))
    tables.push_back({{.library = "MPI", .guessed = true}, log.line()});
  if (tables.empty()) return false;
  if ((!columns.empty() || buffers || words[0] == "Datatype:") && !tables.back().rows.empty())
    tables.push_back({OsuHeading(tables.back()), log.line()});
  OsuTable& table = tables.back();
  if (words[0] == "Datatype:") {
    table.datatype = excerpt(words[1].substr(0, words[1].find('.')));
  } else if (!columns.empty()) {
    if (table.guessed) table.title = guess_title(columns[0], log);
    table.has_size = has_size;
    table.columns = std::move(columns);
  } else if (buffers) {
    table.buffers.clear();
    for (const std::string_view word : words) {
      if (word.size() > 2 && word[0] == '(' && table.buffers.size() < 2) table.buffers += word[1];
    }
  } else if (const std::int64_t pairs = to_integer(word_after(words, "pairs:")).value_or(0);
             pairs > 0 && pairs <= most_imported_ranks / 2) {
    table.pairs = static_cast<int>(pairs);
  } else {
    return false;
  }
  return true;
}

/// OSU doubles its sizes, so other numbers below a table are some other output.
bool continues(const OsuTable& table, std::uint64_t size) {
  if (table.rows.empty()) return true;
  const std::uint64_t last = table.rows.back().size;
  return table.has_size && (last == 0 || size == 0 ||
                            size >> std::countr_zero(size) == last >> std::countr_zero(last));
}

std::optional<OsuRow> to_osu_row(LogWords words, const OsuTable& table) {
  const std::int64_t size = table.has_size ? to_integer(words[0]).value_or(-1) : 0;
  words = words.subspan(table.has_size ? 1 : 0);
  if (words.size() != table.columns.size() || size < 0 || size > most_imported_bytes) return {};
  OsuRow row{static_cast<std::uint64_t>(size)};
  if (!continues(table, row.size)) return {};
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool validation = table.columns[i] == "validation";
    if (validation) row.valid = words[i] == "Pass";
    const auto cell = validation ? Printed() : to_printed(words[i]);
    if (!cell || (validation && words[i] != "Pass" && words[i] != "Fail")) return {};
    // OSU prints the same decimals in every row, so fewer show a line that was cut off.
    const double usual_slack = table.rows.empty() ? 0 : table.rows[0].cells[i].slack;
    if (usual_slack > 0 && cell->slack > usual_slack) return {};
    row.cells.push_back(*cell);
  }
  return row;
}

/// Whether a line that is no row is the start of the next one.
bool is_torn_row(const Log& log, const OsuTable& table) {
  const LogWords words = log.words();
  if (words.size() > 1 && !is_digit(words[1][0])) return false;
  if (table.rows.empty()) return true;
  const std::string next = std::to_string(std::max<std::uint64_t>(2 * table.rows.back().size, 1));
  if (words.size() > 1) return table.has_size && words[0] == next;
  return table.has_size && log.line() == table.rows.back().line + 1 && next.starts_with(words[0]);
}

void read_osu_line(Log& log, OsuTable& table) {
  const LogWords words = log.words();
  if (log.had_hash()) return;
  if (!table.columns.empty() && to_printed(words[0])) {
    if (auto row = to_osu_row(words, table)) {
      log.use();
      row->line = log.line();
      return table.rows.push_back(*std::move(row));
    }
    if (table.damaged_line == 0 && is_torn_row(log, table)) {
      log.use();
      table.damaged_line = log.line();
    }
  }
  if (table.failure.empty() && contains_any(lower(log.whole()), failure_signs))
    table.failure = excerpt(trim(log.whole()));
}

/// The last two words of a command such as "osu_mbw_mr -d cuda D D". In 7.4 nothing else tells.
std::string echoed_buffers(LogWords words) {
  const std::string sides = std::string(words[words.size() - 2]).append(words.back());
  return sides.size() == 2 && sides.find_first_not_of("DHM") == std::string::npos ? sides : "";
}

std::vector<OsuTable> parse_osu_log(Log& log) {
  std::vector<OsuTable> tables;
  std::vector<std::string> hosts;
  std::string buffers;
  while (log.next()) {
    const LogWords words = log.words();
    if (words.size() > 2 && log.whole().find("osu_") != std::string_view::npos)
      buffers = echoed_buffers(words);
    if (words[0] == "OSU" && words.size() > 2 &&
        (log.had_hash() || std::ranges::count(words, "Test") > 0)) {
      tables.push_back({read_title(words), log.line()});
      tables.back().hosts = std::exchange(hosts, {});
      if (tables.back().title.starts_with("Multiple")) tables.back().buffers = buffers;
      buffers.clear();
    } else if (words[0] == "MPI" && words.size() > 4 && words[1] == "startup():") {
      // The rank, its process and its host.
      const auto rank = to_integer(words[3]) ? to_integer(words[2]) : std::nullopt;
      if (rank == 0) hosts.clear();
      if (rank == std::ssize(hosts)) hosts.push_back(excerpt(words[4]));
      log.use();
    } else if (!read_heading(log, tables) && !tables.empty()) {
      read_osu_line(log, tables.back());
    }
  }
  return tables;
}

/// Turns one table into sweeps.
class OsuConverter {
 public:
  OsuConverter(const OsuTable& table, Log& log)
      : table_(table),
        log_(log),
        result_(log.begin_test(table.line, {table.hosts.begin(), table.hosts.end()})) {
    result_.finished = table.failure.empty() && !table.rows.empty() && table.damaged_line == 0;
    key_.ranks = table.hosts.empty() ? log.hinted_ranks() : static_cast<int>(table.hosts.size());
    key_.nodes = table.hosts.empty() ? log.hinted_nodes() : static_cast<int>(result_.hosts.size());
    // The titles of the tests with many pairs say "MPI" wherever their buffers lie.
    const bool on_host = table.buffers.empty() ? table.library == "MPI" : table.buffers == "HH";
    const bool cuda = table.library == "MPI" || table.library == "MPI-CUDA";
    key_.backend = on_host ? "mpi" : cuda ? "cuda-mpi" : lower(table.library);
    if (!on_host && !table.buffers.empty() && table.buffers != "DD")
      key_.axes[keys::buffers] = table.buffers;
  }

  /// False for a benchmark that moebench has no cases for, such as the one-sided ones.
  bool add() {
    const std::string& library = table_.library;
    const bool two_sided = library == "MPI" || library.starts_with("MPI-") ||
                           library.starts_with("NCCL") || library.starts_with("RCCL");
    if (!two_sided || !(add_point_to_point() || add_collective())) {
      result_.sweeps.clear();
      return false;
    }
    if (table_.guessed)
      log_.warn(table_.line, "the table has no title, and is taken as OSU's {}", table_.title);
    if (!result_.finished)
      log_.warn(table_.line, "{} is incomplete: {}", table_.title, why_incomplete());
    if (!table_.version.empty()) log_.imported.environment[keys::osu].insert(table_.version);
    return true;
  }

 private:
  std::string why_incomplete() const {
    if (!table_.failure.empty()) return fmt::format("the job failed ({})", table_.failure);
    if (table_.damaged_line == 0) return "the log ends before the test's first row";
    return fmt::format("line {} is not a whole row", table_.damaged_line);
  }

  /// Adds a sweep with the times of the first of these columns that exists. With `edges`, the
  /// column is the MB/s (10^6 bytes) of that many messages at once. The window cancels: each
  /// message of it takes the window's time over their count. False if there is no such column.
  bool add_sweep(std::initializer_list<std::string_view> names, int edges = 0) {
    const std::vector<std::string>& columns = table_.columns;
    const std::size_t column = std::ranges::find_first_of(columns, names) - columns.begin();
    if (column == columns.size() && !columns.empty()) return false;
    // The message rate has more digits than the bandwidth of small messages.
    const std::size_t rate = std::ranges::find(columns, "messages/s") - columns.begin();
    Sweep& sweep = result_.sweeps.emplace_back(Sweep{{.key = key_, .facts = facts_}});
    for (const OsuRow& row : table_.rows) {
      double time_us = row.cells[column].value;
      if (edges > 0) {
        time_us = edges / (rate < columns.size() ? row.cells[rate].value / 1e6
                                                 : time_us / static_cast<double>(row.size));
      }
      const bool wrong = !row.valid.value_or(true);
      sweep.readings.push_back({row.size * shares_, std::isfinite(time_us) ? time_us : no_value,
                                wrong              ? Status::wrong
                                : result_.finished ? Status::ok
                                                   : Status::incomplete,
                                wrong                           ? "its validation failed"
                                : !result_.finished             ? why_incomplete()
                                : !row.valid && table_.has_size ? unchecked_note
                                                                : ""});
    }
    if (table_.rows.empty()) sweep.readings = {{0, no_value, Status::incomplete, why_incomplete()}};
    return true;
  }

  bool add_point_to_point() {
    const std::string& title = table_.title;
    const bool latency = title == "Latency" || title == "Multi Latency";
    const bool many = title == "Multi Latency" || title.starts_with("Multiple Bandwidth");
    const bool both_ways = title == "Bi-Directional Bandwidth";
    if (!latency && !many && !both_ways && title != "Bandwidth") return false;
    key_.benchmark = "p2p";
    key_.op = latency ? "latency" : many || both_ways ? "pattern" : "copy";
    key_.dtype = "uint8";
    key_.ranks = many ? std::max(key_.ranks, 2 * table_.pairs) : 2;
    const int edges = both_ways ? 2 : table_.pairs > 0 ? table_.pairs : key_.ranks / 2;
    if (key_.op == "pattern") {
      key_.axes[keys::numa] = "-1";
      facts_[keys::edges] = edges;
    }
    if (many || both_ways) {
      key_.axes[keys::pattern] = both_ways ? "bidirectional_0_1" : "pairs_across_halves";
    } else {
      key_.axes.insert({{keys::src, "0"}, {keys::dst, "1"}});
    }
    if (latency) return add_sweep({"latency(us)", "avglatency(us)"});
    // So that the bus bandwidth is the log's own figure, which sums over the edges.
    facts_[keys::bus_factor] = std::max(edges, 1);
    return add_sweep({"bandwidth(mb/s)", "bibandwidth(mb/s)", "mb/s"}, std::max(edges, 1));
  }

  bool add_collective() {
    std::string_view name = table_.title;
    const bool overlapped = lower(name).starts_with("non-blocking ");
    if (overlapped) name.remove_prefix(name.find(' ') + 1);
    const Operation* op = find_operation(name.substr(0, name.find(' ')));
    if (op == nullptr || name.find("Persistent") != std::string_view::npos) return false;
    const char* usual_type = reduces(op->like) ? "float" : "char";
    key_.dtype = dtype_of(table_.datatype.empty() ? usual_type : table_.datatype);
    op->describe(key_, "sum", 0, false);
    // OSU's size is one rank's share, except that reduce_scatter's is the whole input.
    const bool per_rank = op->shared() && !reduces(op->like);
    if (per_rank && key_.ranks == 0) key_.axes[keys::size_of] = "share";
    if (per_rank && key_.ranks > 0) shares_ = key_.ranks;
    for (const OsuRow& row : table_.rows) {
      if (row.size > most_imported_bytes / shares_) return false;
    }
    if (!(overlapped ? add_overlap(*op) : add_blocking(*op))) return false;
    if (key_.ranks == 0) {
      log_.warn(table_.line, "the log does not tell the number of ranks, so {}; give --ranks",
                per_rank ? "sizes are one rank's share" : "the cases have none");
    }
    return true;
  }

  /// The time is the mean over ranks, where a live case has the slowest rank's.
  bool add_blocking(const Operation& op) {
    key_.benchmark = "coll";
    if (const double factor = op.bus_factor(key_.ranks); !std::isnan(factor))
      facts_[keys::bus_factor] = factor;
    return add_sweep({"avglatency(us)", "latency(us)"});
  }

  /// The three times of `moebench async`'s overlap test.
  bool add_overlap(const Operation& op) {
    key_.benchmark = "async";
    key_.op = "overlap";
    for (const char* axis : {keys::in_place, keys::redop, keys::root}) key_.axes.erase(axis);
    if (op.like != CollOp::allreduce) key_.axes[keys::collective] = op.name;
    const auto add_mode = [&](const std::string& mode, std::string_view column) {
      key_.axes[keys::mode] = mode;
      return add_sweep({column});
    };
    return add_mode(op.name + "_alone", "purecomm.(us)") &&
           add_mode("compute_alone", "compute(us)") && add_mode("together", "overall(us)");
  }

  const OsuTable& table_;
  Log& log_;
  LoggedTest& result_;
  CaseKey key_;
  Facts facts_;
  std::uint64_t shares_ = 1;
};

void read_osu_log(Log& log) {
  const std::vector<OsuTable> tables = parse_osu_log(log);
  std::vector<std::string> refusals;
  for (const OsuTable& table : tables) {
    if (OsuConverter(table, log).add()) continue;
    if (table.guessed) {
      refusals.push_back(
          fmt::format("{}, line {}: the table has no title; add OSU's title line, or give --op",
                      log.name(), table.line));
      continue;
    }
    refusals.push_back(fmt::format(
        "{}, line {}: moebench has no cases like those of OSU's '{} {}'; it reads the two-sided "
        "latency, bandwidth and collective tests",
        log.name(), table.line, table.library, table.title));
  }
  if (!tables.empty() && refusals.size() == tables.size()) throw InputError("{}", refusals[0]);
  for (const std::string& refusal : refusals) log.imported.warn("{}", refusal);
}

}  // namespace

LogFormat osu_format() {
  return {"OSU",
          {"OSU ", "MPI startup():", "Send Buffer on", "Size Latency", "Size Avg Latency",
           "Size Bandwidth", "Size Bi-Bandwidth", "Size Overall(us)"},
          read_osu_log};
}

}  // namespace moebench
