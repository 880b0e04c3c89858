#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"
#include "text/host_names.hpp"
#include "tools/import/logs/nccl/test.hpp"

// Logs before 2.17 do not name their program, and excerpts list few devices or none. The rows tell
// most of it. What the log states counts first, then what the user does, and last what is inferred.
namespace moebench {
namespace {

/// What busbw / algbw can be, by the row that shows it best. NaN if no row does.
Interval printed_factor(const NcclTest& test) {
  Interval best;
  for (const NcclRow& row : test.rows) {
    const Interval alg = row.halves[0].algbw.range();
    const Interval bus = row.halves[0].busbw.range();
    const Interval own{bus.low / alg.high, bus.high / alg.low};
    if (alg.low > 0 && !(own.high - own.low >= best.high - best.low)) best = own;
  }
  return best;
}

bool excludes(Interval range, double value) { return value < range.low || value > range.high; }

/// The size over the bytes of `count` elements: the ranks where each has a share. 0 if unknown.
int shares_in(const NcclTest& test) {
  if (test.rows.empty()) return 0;
  const NcclRow& row = *std::ranges::max_element(test.rows, {}, &NcclRow::size_bytes);
  std::size_t element = row.type == "uint32" ? 4 : row.type == "uint64" ? 8 : 0;
  if (row.type == "f8e5m2") element = 1;
  for (const auto& name : dtype_names) {
    if (name.text == row.type) element = size_of(name.value);
  }
  const std::uint64_t share = row.count * element;
  if (share == 0 || row.size_bytes % share != 0) return 0;
  return row.size_bytes / share > most_imported_ranks ? 0
                                                      : static_cast<int>(row.size_bytes / share);
}

/// hypercube's algbw leaves out a rank's own share, and so equals its busbw. Until June 2020 those
/// of all_gather and reduce_scatter did too. This puts the share back, and is true if it had to.
bool restore_own_share(NcclTest& test) {
  const double shares = shares_in(test);
  const Interval factor = printed_factor(test);
  if (shares < 2 || excludes(factor, 1) || !excludes(factor, 1 - 1 / shares)) return false;
  const NcclRow best = std::ranges::max(test.rows, {}, [](const NcclRow& row) {
    return row.halves[0].algbw.value > 0 ? row.halves[0].algbw.value : 0;
  });
  const double sent = static_cast<double>(best.size_bytes) * (1 - 1 / shares) / 1e3;
  const Interval time = best.halves[0].time_us.range(), algbw = best.halves[0].algbw.range();
  if (!test.layout.cpu_time && (sent / time.high > algbw.high || sent / time.low < algbw.low))
    return false;
  const double scale = shares / (shares - 1);
  for (NcclRow& row : test.rows) {
    for (NcclHalf& half : row.halves)
      half.algbw = {half.algbw.value * scale, half.algbw.slack * scale};
  }
  return true;
}

/// Whether the rows' counts and bandwidths are those of that call. 0 ranks are any number.
bool rows_fit(const NcclTest& test, const Operation& op, int ranks) {
  const int shares = shares_in(test);
  if (shares > 1 && !op.shared()) return false;
  if (shares > 0 && op.shared() && (ranks > 0 ? shares != ranks : shares == 1)) return false;
  return !excludes(printed_factor(test), op.bus_factor(ranks == 0 && op.shared() ? shares : ranks));
}

/// The programs that could have printed these rows, the most used first.
std::vector<const Operation*> candidates(const NcclTest& test, int ranks, bool share_restored) {
  if (test.rows.empty()) return {};
  const NcclRow& row = test.rows.front();
  const bool checked = row.halves_read == 2 && !std::isnan(row.halves[0].wrong);
  const bool modern = test.layout.counts_wrong;
  std::vector<const Operation*> found;
  for (const std::string_view name :
       {"allreduce", "allgather", "alltoall", "reduce_scatter", "broadcast", "reduce", "sendrecv",
        "gather", "scatter", "hypercube"}) {
    const Operation& op = *find_operation(name);
    // sendrecv has printed "sum" since 2.13.
    const bool names_redop = reduces(op.like) || (modern && name == "sendrecv");
    if (op.rooted() != (row.root >= 0)) continue;
    if (names_redop == row.redop.empty() && name != "sendrecv") continue;
    if (name == "sendrecv" && !modern && !row.redop.empty()) continue;
    if (!rows_fit(test, op, ranks)) continue;
    if (name == "hypercube" ? !share_restored : share_restored && modern) continue;
    // These two never check in place.
    const bool skips_check = name == "alltoall" || name == "sendrecv";
    if (checked && skips_check != std::isnan(row.halves[1].wrong)) continue;
    // The old alltoall and hypercube have a column for the reduction, and leave it blank.
    if (!modern && op.shared() && !op.rooted() && !reduces(op.like) &&
        test.layout.has_redop == (name == "allgather"))
      continue;
    found.push_back(&op);
  }
  return found;
}

/// Where several fit, a command that the job echoed decides, and then the file's name.
const Operation* infer_operation(const NcclTest& test, std::span<const Operation* const> fitting,
                                 Log& log) {
  if (const Operation* given = find_operation(log.hints.op)) {
    if (fitting.size() != 1 || fitting[0] != given) log.imported.hints_needed.insert("--op");
    if (!fitting.empty() && std::ranges::count(fitting, given) == 0) {
      log.warn(test.line, "the rows look like {}'s, but are taken as {}, as --op says",
               fitting[0]->name, given->name);
    }
    return given;
  }
  if (fitting.size() == 1) return fitting[0];
  if (test.echoed != nullptr && (fitting.empty() || std::ranges::count(fitting, test.echoed) > 0))
    return test.echoed;
  const Operation* named = operation_within(std::filesystem::path(log.name()).filename().string());
  if (fitting.empty()) {
    if (!test.rows.empty() && named == nullptr)
      log.warn(test.line, "the rows fit no known program; name the operation with --op");
    return named;
  }
  const bool by_name = std::ranges::count(fitting, named) > 0;
  const Operation* chosen = by_name ? named : fitting[0];
  log.warn(test.line, "the log could be of {} or {}; it is taken as {}{}. If not, give --op",
           fitting[0]->name, fitting[1]->name, chosen->name,
           by_name ? ", as the file's name says" : "");
  return chosen;
}

/// 0 unless exactly one count gives the printed bandwidths.
int infer_ranks(const NcclTest& test, const Operation& op) {
  if (test.rows.empty()) return 0;
  if (op.shared()) return shares_in(test);
  const Interval factor = printed_factor(test);
  if (op.like != CollOp::allreduce || !(factor.high < 2)) return 0;
  const double least = std::ceil(2 / (2 - factor.low));
  const double most = std::floor(2 / (2 - factor.high));
  return least == most && most <= most_imported_ranks ? static_cast<int>(most) : 0;
}

/// What the device lines tell.
struct DeviceList {
  /// The least number that has all those listed. With NCCL_TESTS_SPLIT a row is the mean over
  /// groups, which count as the first one does.
  int ranks = 0;
  bool has_gaps = false;
  /// Whether a gap could hide a whole host.
  bool may_hide_hosts = false;
  std::set<std::string> hosts, hosts_of_group;

  explicit DeviceList(std::vector<NcclDevice> devices) {
    std::ranges::stable_sort(devices, {}, &NcclDevice::rank);
    const NcclDevice before_all{.rank = -1};
    const NcclDevice* last = &before_all;
    for (const NcclDevice& device : devices) {
      hosts.insert(device.host);
      if (device.group == devices[0].group) {
        hosts_of_group.insert(device.host);
        ranks += device.rank - last->rank;
      }
      const bool gap = device.rank > last->rank + 1;
      has_gaps = has_gaps || gap;
      may_hide_hosts = may_hide_hosts || (gap && device.host != last->host);
      last = &device;
    }
  }
};

int count_ranks(const NcclTest& test, const Operation* op, const DeviceList& list, Log& log) {
  const bool fits = list.ranks > 0 && (op == nullptr || rows_fit(test, *op, list.ranks));
  if (fits && !list.has_gaps && (op != nullptr || log.hints.ranks == 0)) return list.ranks;
  const int inferred = op != nullptr ? infer_ranks(test, *op) : 0;
  if (log.hints.ranks >= std::max(list.ranks, 1))
    return log.hints.ranks == inferred ? inferred : log.hinted_ranks();
  if (fits) return list.ranks;
  if (inferred > list.ranks) return inferred;
  // Past some hundred ranks, the bandwidths show only that there are more than were listed.
  const bool more = op != nullptr && printed_factor(test).low > op->bus_factor(list.ranks) &&
                    printed_factor(test).low < op->bus_factor(most_imported_ranks);
  if (list.ranks > 0 && !more) return list.ranks;
  if (!test.rows.empty())
    log.warn(test.line, "the log does not tell the number of ranks; give --ranks");
  return 0;
}

void count_nodes(const NcclTest& test, const DeviceList& list, NcclCall& call, Log& log) {
  const bool all_ranks = call.ranks == list.ranks && !list.has_gaps;
  const bool all_hosts = call.ranks == list.ranks && !list.may_hide_hosts && !list.hosts.empty();
  if (test.copies > 1) {
    call.nodes = std::max(static_cast<int>(list.hosts.size()) / test.copies, 1);
  } else if (all_hosts && (all_ranks || log.hints.nodes == 0)) {
    call.nodes = static_cast<int>(list.hosts_of_group.size());
    call.hosts = list.hosts;
  } else {
    call.nodes = log.hinted_nodes();
    if (test.rows.empty() || call.nodes == std::ssize(list.hosts)) call.hosts = list.hosts;
  }
  if (test.rows.empty()) return;
  constexpr const char* advice =
      "build nccl-tests with MPI=1, and start it with mpirun or srun --mpi=pmix";
  if (test.copies > 1) {
    log.warn(test.line,
             "{} tasks each ran as rank 0 of {}{}{}; their times are samples of one "
             "case. For one test across them, {}",
             test.copies, call.ranks, list.hosts.empty() ? "" : ", on ",
             list.hosts.size() == 2
                 ? join(std::vector(list.hosts.begin(), list.hosts.end()), " and ")
                 : format_hosts(list.hosts),
             advice);
  } else if (call.ranks == 1 && !test.axes.contains("backend")) {
    log.warn(test.line,
             "the test ran as rank 0 of 1, so no data crossed a link. If the job had "
             "several tasks, {}",
             advice);
  } else if (!all_ranks && list.ranks > 0 && call.ranks > 0 && call.nodes == 0) {
    log.warn(test.line, "the log lists only some of its {} ranks; give --nodes", call.ranks);
  }
}

}  // namespace

NcclCall identify_call(NcclTest& test, Log& log) {
  const bool share_restored = restore_own_share(test);
  const DeviceList list(test.devices);
  NcclCall call{.op = operation_within(test.program)};
  if (call.op == nullptr && test.program.empty()) {
    auto fitting = candidates(test, list.ranks, share_restored);
    // The list may have lost its end.
    if (fitting.empty()) fitting = candidates(test, 0, share_restored);
    call.op = infer_operation(test, fitting, log);
  }
  call.ranks = count_ranks(test, call.op, list, log);
  count_nodes(test, list, call, log);
  if (call.op != nullptr) call.bus_factor = call.op->bus_factor(call.ranks);
  const Interval factor = printed_factor(test);
  if (std::isnan(call.bus_factor) || excludes(factor, call.bus_factor)) {
    if (!std::isnan(call.bus_factor)) {
      log.warn(test.line,
               "the bus bandwidths are not those of {} on {}; they are kept as "
               "printed. Check --op and --ranks, and that no device line is missing",
               call.op->name, counted(call.ranks, "rank"));
    }
    call.bus_factor = (factor.low + factor.high) / 2;
  }
  return call;
}

}  // namespace moebench
