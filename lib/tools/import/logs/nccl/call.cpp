#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"
#include "tools/import/logs/nccl/test.hpp"

// Logs before 2.17 do not name their program, and excerpts list no devices. The rows tell most of
// it.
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

/// The programs that could have printed these rows, the most used first.
std::vector<const Operation*> candidates(const NcclTest& test, int ranks) {
  const NcclRow& row = test.rows.front();
  const int shares = shares_in(test);
  const Interval factor = printed_factor(test);
  const bool checked = row.whole() && !std::isnan(row.halves[0].wrong);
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
    if (shares > 0 && ranks != 1 && op.shared() != (shares > 1)) continue;
    if (excludes(factor, op.bus_factor(ranks > 0 ? ranks : op.shared() ? shares : 0))) continue;
    // These two never check in place.
    const bool skips_check = name == "alltoall" || name == "sendrecv";
    if (checked && skips_check != std::isnan(row.halves[1].wrong)) continue;
    // The old alltoall has a column for the reduction, and leaves it blank.
    if (!modern && op.shared() && !op.rooted() && !reduces(op.like) &&
        test.layout.has_redop != (name == "alltoall"))
      continue;
    found.push_back(&op);
  }
  return found;
}

/// Where several fit, --op decides, then a command that the job echoed, then the file's name.
const Operation* infer_operation(const NcclTest& test, int ranks, Log& log) {
  const Operation* given = find_operation(log.hints.op);
  const Operation* named = operation_within(std::filesystem::path(log.name()).filename().string());
  const auto fitting =
      test.rows.empty() ? std::vector<const Operation*>() : candidates(test, ranks);
  if (fitting.size() == 1) return fitting[0];
  log.imported.hints_needed.insert("--op");
  for (const Operation* hint : {given, test.echoed}) {
    if (hint != nullptr && (fitting.empty() || std::ranges::count(fitting, hint) > 0)) return hint;
  }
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

}  // namespace

NcclCall identify_call(const NcclTest& test, int ranks, Log& log) {
  NcclCall call{.op = operation_within(test.program), .ranks = ranks};
  if (call.op == nullptr && test.program.empty()) call.op = infer_operation(test, ranks, log);
  if (call.ranks == 0 && call.op != nullptr) call.ranks = infer_ranks(test, *call.op);
  if (call.ranks == 0) call.ranks = log.hinted_ranks();
  if (call.ranks == 0 && !test.rows.empty())
    log.warn(test.line, "the log does not tell the number of ranks; give --ranks");
  if (call.op != nullptr) call.bus_factor = call.op->bus_factor(call.ranks);
  const Interval factor = printed_factor(test);
  if (std::isnan(call.bus_factor) || excludes(factor, call.bus_factor)) {
    if (!std::isnan(call.bus_factor)) {
      log.warn(test.line,
               "the bus bandwidths are not those of {} on {}; they are kept as "
               "printed. Check that no device line is missing",
               call.op->name, counted(call.ranks, "rank"));
    }
    call.bus_factor = (factor.low + factor.high) / 2;
  }
  return call;
}

}  // namespace moebench
