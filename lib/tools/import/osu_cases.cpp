#include <algorithm>
#include <cmath>

#include "tools/import/operations.hpp"
#include "tools/import/osu_log.hpp"

namespace moebench {
namespace {

/// Turns one table into sweeps.
class OsuConverter {
 public:
  OsuConverter(const OsuTest& test, const std::string& file, const LogHints& hints,
               Harvest& harvest)
      : test_(test), harvest_(harvest), result_{.file = file, .line = test.line, .tool = "OSU"} {
    const std::set<std::string> hosts(test.hosts.begin(), test.hosts.end());
    result_.hosts.assign(hosts.begin(), hosts.end());
    result_.finished = test.failure.empty() && !test.rows.empty() && test.damaged_lines.empty();
    key().ranks = hosts.empty() ? hints.ranks : static_cast<int>(test.hosts.size());
    key().nodes = hosts.empty() ? hints.nodes : static_cast<int>(hosts.size());
    const bool on_host = test.library == "MPI" || test.buffers == "HH";
    key().backend = on_host ? "mpi" : test.library == "MPI-CUDA" ? "cuda-mpi" : lower(test.library);
    if (!on_host && !test.buffers.empty() && test.buffers != "DD")
      key().axes["buffers"] = test.buffers;
  }

  /// Nothing for a benchmark that moebench has no cases for.
  std::optional<LoggedTest> run() {
    if (!test_.library.starts_with("MPI") && test_.library != "NCCL") return std::nullopt;
    if (test_.library.starts_with("MPI_") || !(add_point_to_point() || add_collective()))
      return std::nullopt;
    if (!result_.finished) {
      harvest_.warn("{}, line {}: {} is incomplete: {}", result_.file.string(), test_.line,
                    test_.title, why_incomplete());
    }
    return std::move(result_);
  }

 private:
  CaseKey& key() { return common_.key; }

  std::string why_incomplete() const {
    if (!test_.failure.empty()) return fmt::format("the job failed ({})", test_.failure);
    if (test_.damaged_lines.empty()) return "the log ends before the test's first row";
    return fmt::format("line {} is not a whole row", test_.damaged_lines[0]);
  }

  /// Adds a sweep with the times of the first of these columns that exists. With `edges`, the
  /// column is the MB/s of that many messages at once. The window cancels: each message of it takes
  /// the window's time over their count. False if there is no such column.
  bool add_sweep(std::initializer_list<std::string_view> names, int edges = 0) {
    const auto found =
        std::find_first_of(test_.columns.begin(), test_.columns.end(), names.begin(), names.end());
    if (found == test_.columns.end() && !test_.columns.empty()) return false;
    const auto rate = std::find(test_.columns.begin(), test_.columns.end(), "messages/s");
    Sweep sweep{common_};
    for (const OsuTest::Row& row : test_.rows) {
      Reading reading{row.size * shares_, row.cells[found - test_.columns.begin()].value};
      if (edges > 0) {
        // The message rate has more digits than the bandwidth of small messages.
        const double messages_a_us = rate != test_.columns.end()
                                         ? row.cells[rate - test_.columns.begin()].value / 1e6
                                         : reading.time_us / static_cast<double>(row.size);
        reading.time_us = edges / messages_a_us;
      }
      if (!std::isfinite(reading.time_us)) reading.time_us = no_value;
      if (!row.valid.value_or(true)) {
        reading = {reading.size_bytes, reading.time_us, Status::wrong, "its validation failed"};
      } else if (!result_.finished) {
        reading = {reading.size_bytes, reading.time_us, Status::incomplete, why_incomplete()};
      } else if (!row.valid && test_.has_size) {
        reading.note = unchecked_note;
      }
      sweep.readings.push_back(std::move(reading));
    }
    if (test_.rows.empty()) sweep.readings = {{0, no_value, Status::incomplete, why_incomplete()}};
    result_.sweeps.push_back(std::move(sweep));
    return true;
  }

  bool add_point_to_point() {
    const std::string& title = test_.title;
    const bool latency = title == "Latency" || title == "Multi Latency";
    const bool many = title == "Multi Latency" || title.starts_with("Multiple Bandwidth");
    const bool both_ways = title == "Bi-Directional Bandwidth";
    if (!latency && !many && !both_ways && title != "Bandwidth") return false;
    key().benchmark = "p2p";
    key().op = latency ? "latency" : many || both_ways ? "pattern" : "copy";
    key().dtype = "uint8";
    key().ranks = !many             ? 2
                  : test_.pairs > 0 ? std::max(key().ranks, 2 * test_.pairs)
                                    : key().ranks;
    const int edges = both_ways ? 2 : test_.pairs > 0 ? test_.pairs : key().ranks / 2;
    if (key().op == "pattern") {
      key().axes["numa"] = "-1";
      common_.facts["edges"] = edges;
    }
    if (many || both_ways) {
      key().axes["pattern"] = both_ways ? "bidirectional_0_1" : "pairs_across_halves";
    } else {
      key().axes.insert({{"src", "0"}, {"dst", "1"}});
    }
    if (latency) return add_sweep({"latency(us)", "avglatency(us)"});
    // So that the bus bandwidth is the log's own figure, which sums over the edges.
    common_.facts["bus_factor"] = std::max(edges, 1);
    return add_sweep({"bandwidth(mb/s)", "bibandwidth(mb/s)", "mb/s"}, std::max(edges, 1));
  }

  bool add_collective() {
    std::string_view name = test_.title;
    const bool overlapped = name.starts_with("Non-blocking ");
    if (overlapped) name.remove_prefix(name.find(' ') + 1);
    const Operation* op = find_operation(name.substr(0, name.find(' ')));
    if (op == nullptr || name.find("Persistent") != std::string_view::npos) return false;
    const char* usual_type = op->reduces ? "float" : "char";
    key().dtype = dtype_of(test_.datatype.empty() ? usual_type : test_.datatype);
    describe_call(key(), *op, "sum", 0, false);
    // OSU's size is one rank's share, except that reduce_scatter's is the whole input.
    const bool per_rank = op->shared && !op->reduces;
    if (per_rank && key().ranks == 0) key().axes["size_of"] = "share";
    if (per_rank && key().ranks > 0) shares_ = key().ranks;
    for (const OsuTest::Row& row : test_.rows) {
      if (row.size > most_imported_bytes / shares_) return false;
    }
    if (!(overlapped ? add_overlap() : add_blocking(*op))) return false;
    if (key().ranks == 0) {
      harvest_.warn("{}, line {}: the log does not tell the number of ranks, so {}; give --ranks",
                    result_.file.string(), test_.line,
                    per_rank ? "sizes are one rank's share" : "the cases have none");
    }
    return true;
  }

  bool add_blocking(const Operation& op) {
    key().benchmark = "coll";
    if (const double factor = op.bus_factor(key().ranks); !std::isnan(factor))
      common_.facts["bus_factor"] = factor;
    return add_sweep({"avglatency(us)", "latency(us)"});
  }

  /// The three times of `moebench async`'s overlap test.
  bool add_overlap() {
    const std::string name = key().op;
    key().benchmark = "async";
    key().op = "overlap";
    for (const char* axis : {"in_place", "redop", "root"}) key().axes.erase(axis);
    if (name != "allreduce") key().axes["collective"] = name;
    const auto add_mode = [&](const std::string& mode, std::string_view column) {
      key().axes["mode"] = mode;
      return add_sweep({column});
    };
    return add_mode(name + "_alone", "purecomm.(us)") && add_mode("compute_alone", "compute(us)") &&
           add_mode("together", "overall(us)");
  }

  const OsuTest& test_;
  Harvest& harvest_;
  LoggedTest result_;
  CaseRecord common_;
  std::uint64_t shares_ = 1;
};

}  // namespace

bool read_osu_log(LineReader& lines, const LogHints& hints, Harvest& harvest) {
  const std::size_t before = harvest.tests.size();
  std::vector<std::string> refusals;
  for (const OsuTest& test : parse_osu_log(lines)) {
    if (auto converted = OsuConverter(test, lines.name(), hints, harvest).run()) {
      harvest.tests.push_back(std::move(*converted));
      if (!test.version.empty()) harvest.seen["osu"].insert(test.version);
      continue;
    }
    refusals.push_back(fmt::format(
        "{}, line {}: moebench has no cases like those of OSU's '{} {}'; it reads the two-sided "
        "latency, bandwidth and collective tests",
        lines.name(), test.line, test.library, test.title));
  }
  if (harvest.tests.size() == before && !refusals.empty()) throw InputError("{}", refusals[0]);
  for (const std::string& refusal : refusals) harvest.warn("{}", refusal);
  return harvest.tests.size() > before;
}

}  // namespace moebench
