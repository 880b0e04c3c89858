#include "predict/run_curves.hpp"

#include <algorithm>
#include <cmath>

#include "base/coll_op.hpp"
#include "base/dtype.hpp"
#include "base/units.hpp"
#include "predict/stored_cases.hpp"

namespace moebench {
namespace {

/// Times by bytes.
using Line = std::map<double, double>;

double time_at(const Line& line, double bytes) {
  const auto [last_bytes, last_us] = *line.rbegin();
  if (line.size() == 1) return last_us * bytes / last_bytes;
  const auto above = std::next(
      line.begin(), std::clamp<std::ptrdiff_t>(std::distance(line.begin(), line.lower_bound(bytes)),
                                               1, std::ssize(line) - 1));
  const auto [x0, t0] = *std::prev(above);
  const auto [x1, t1] = *above;
  const double slope = (t1 - t0) / (x1 - x0);
  // Where the data outgrows a cache, no positive latency fits, and the line must not be extended.
  const bool steepens = slope * x0 > t0;
  if (bytes < x0) return steepens ? t0 * bytes / x0 : t0 - std::max(slope, 0.0) * (x0 - bytes);
  if (bytes > x1) return steepens || slope <= 0 ? t1 * bytes / x1 : t1 + slope * (bytes - x1);
  return t0 + slope * (bytes - x0);
}

std::string kind_of(const MoeShape& shape) {
  return fmt::format("{} tokens of {} channels with top-{}", name_of(shape.dtype), shape.hidden,
                     shape.topk);
}

double sum_of(const LinkLoad& load) { return load.node + load.network; }

LinkLoad leg_bytes(const Exchange& exchange, bool deduplicates, bool combines) {
  const MoeShape& shape = exchange.shape;
  return (deduplicates ? exchange.deduplicated : exchange.direct) *
         static_cast<double>(combines ? shape.value_row_bytes() : shape.dispatch_row_bytes());
}

/// Whether the rows that the back end sent are nearer to one a rank than to one a selection.
bool sent_deduplicated(const StoredCase& leg) {
  const double sent =
      leg.one->mean_per_rank(keys::node_bytes) + leg.one->mean_per_rank(keys::network_bytes);
  return sent * sent < sum_of(leg_bytes(leg.exchange, false, leg.combines())) *
                           sum_of(leg_bytes(leg.exchange, true, leg.combines()));
}

}  // namespace

RunCurves::RunCurves(const Run& run, const System& system) {
  for (const StoredCase& stored : predictable_cases(run, system)) {
    const Case& one = *stored.one;
    const double us = one.median_us();
    if (std::isnan(us) || us <= 0) continue;
    Curve& curve = curves_[one.key.op][one.key.backend];
    const Distribution samples = one.values();
    curve.scatter.push_back(samples.percentile(90) / us);
    if (const auto& call = stored.call) {
      curve.points.push_back({call->ranks, call->nodes, call->load(), "", us});
      continue;
    }
    const Exchange& exchange = stored.exchange;
    if (curve.points.empty()) curve.deduplicates = sent_deduplicated(stored);
    curve.points.push_back({exchange.ranks, exchange.nodes,
                            leg_bytes(exchange, curve.deduplicates, stored.combines()),
                            kind_of(exchange.shape), us});
  }
}

std::vector<std::string> RunCurves::backends(std::string_view op) const {
  const auto found = curves_.find(op);
  if (found == curves_.end()) return {};
  return mapped(found->second, [](const auto& entry) { return entry.first; });
}

std::vector<std::string> RunCurves::ops() const {
  return mapped(curves_, [](const auto& entry) { return entry.first; });
}

Estimate RunCurves::read_off(const Curve& curve, const System& system, const Point& wanted,
                             bool is_ring) {
  if (curve.points.empty()) return {};
  // Only the cases most like the wanted one make the line.
  const auto distance = [&](const Point& point) {
    return std::tuple((point.nodes > 1) != (wanted.nodes > 1),
                      std::abs(std::log2(point.ranks) - std::log2(wanted.ranks)),
                      point.kind != wanted.kind);
  };
  const Point& like = *std::ranges::min_element(curve.points, {}, distance);
  const auto busiest = [&](const LinkLoad& bytes) {
    if (like.nodes == 1) return sum_of(bytes);
    return std::max(bytes.network, bytes.node * system.network_GBps / system.nvlink_GBps);
  };
  std::map<double, std::vector<double>> times;
  for (const Point& point : curve.points) {
    if (point.ranks == like.ranks && point.nodes == like.nodes && point.kind == like.kind &&
        busiest(point.bytes) > 0) {
      times[busiest(point.bytes)].push_back(point.us);
    }
  }
  if (times.empty()) return {};
  Line line;
  for (const auto& [bytes, values] : times) line[bytes] = Distribution(values).median();

  const double bytes = busiest(wanted.bytes);
  const double growth =
      is_ring ? static_cast<double>(wanted.ranks - 1) / static_cast<double>(like.ranks - 1)
              : std::log2(wanted.ranks) / std::log2(like.ranks);
  double us = time_at(line, bytes) + (growth - 1) * time_at(line, 0);
  const bool new_network = like.nodes == 1 && wanted.nodes > 1;
  if (new_network)
    us = std::max(us, wanted.bytes.network / (usual_link_share * system.network_GBps * 1e3));

  // The 15% is for the line, and the samples tell how steady the machine is.
  const double spread = 1.15 * Distribution(curve.scatter).median();
  Estimate time{us, us / spread, us * spread};
  const auto ranks = static_cast<double>(like.ranks);
  time.extrapolate("the run was", {ranks, ranks}, static_cast<double>(wanted.ranks), "ranks");
  if (new_network) time.extrapolate("the run crossed no network, so its nominal rate stands in", 3);
  if (like.nodes > 1 && wanted.nodes == 1) time.extrapolate("the run always crossed a network", 3);
  if (like.kind != wanted.kind) time.extrapolate("the run had " + like.kind);
  // A sample of the routing need not give the run's own bytes again.
  constexpr double chance = 1.1;
  const double least = line.begin()->first;
  const double most = line.rbegin()->first;
  if (const double beyond = std::max(least / bytes, bytes / most); beyond > chance) {
    time.extrapolate(
        fmt::format("the run put {} on a link than this", bytes > most ? "less" : "more"),
        std::log2(beyond));
  }
  return time;
}

ExchangeTimes RunCurves::exchange(const System& system, const std::string& backend,
                                  const Exchange& exchange) const {
  const auto leg = [&](const char* op, bool combines) {
    if (std::ranges::count(backends(op), backend) == 0) return Estimate();
    const Curve& curve = curves_.at(op).at(backend);
    return read_off(curve, system,
                    {exchange.ranks, exchange.nodes,
                     leg_bytes(exchange, curve.deduplicates, combines), kind_of(exchange.shape)},
                    false);
  };
  return {backend, leg("dispatch", false), leg("combine", true)};
}

Estimate RunCurves::collective(const System& system, std::string_view backend,
                               const CollectiveCall& call) const {
  const std::string op = name_in(coll_op_names, call.op);
  Estimate best;
  for (const std::string& name : backends(op)) {
    if (backend != best_library && backend != name) continue;
    Estimate time = read_off(curves_.at(op).at(name), system, {call.ranks, call.nodes, call.load()},
                             call.is_ring());
    if (std::isnan(best.us) || time.us < best.us) best = std::move(time);
  }
  return best;
}

System fit_to_run(const std::filesystem::path& path) {
  const Run run = load_run(path);
  for (const std::string& problem : run.problems)
    fmt::print(stderr, "moebench: warning: --system: {}\n", one_line(problem));
  if (!run.marks().empty()) {
    throw InputError("--system: in {}, {}; give a run on real hardware", one_line(path.string()),
                     (*run.marks().begin())->warning());
  }
  System system = system_of(run).value_or(System());
  system.name = one_line(std::filesystem::canonical(path).filename().string());
  system.curves = std::make_shared<const RunCurves>(run, system);
  if (system.curves->ops().empty()) {
    throw InputError(
        "--system: {} has no finished case of 'moe' or 'coll' among a known count of several ranks "
        "and nodes; give a run that has",
        one_line(path.string()));
  }
  if (system.spans_nodes()) return system;
  std::size_t fullest = 1;
  for (const Case& one : run.cases) {
    if (one.key.nodes > 0) fullest = std::max(fullest, ceil_div(one.key.ranks, one.key.nodes));
  }
  system.gpus_per_node = system.gpus_per_nvlink_domain = static_cast<double>(fullest);
  return system;
}

}  // namespace moebench
