#include "predict/stored_cases.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/coll_op.hpp"
#include "base/dtype.hpp"
#include "workload/traffic.hpp"

namespace moebench {
namespace {

/// Hosts that NVLink joins count as one node.
std::size_t nodes_of(const CaseKey& key, const System& system) {
  if (!system.spans_nodes()) return key.nodes;
  const auto domain = static_cast<std::size_t>(system.gpus_per_nvlink_domain);
  return std::min<std::size_t>(key.nodes, ceil_div(key.ranks, domain));
}

bool is_finished(const Case& one, std::string_view benchmark) {
  return one.key.benchmark == benchmark && one.status == Status::ok && one.key.ranks > 1 &&
         one.key.nodes > 0;
}

/// The rows that the busiest rank receives, over the mean.
double rank_skew(const Case& dispatch) {
  const ReducedSeries& series = dispatch.find(keys::expert_rows);
  std::vector<double> loads;
  std::span<const double> rest = series.values;
  for (const auto& [rank, count] : series.ranks) {
    loads.push_back(std::reduce(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count)));
    rest = rest.subspan(count);
  }
  const double ratio = skew(loads);
  return std::isnan(ratio) ? 1 : ratio;
}

std::optional<CollectiveCall> collective_of(const Case& one, const System& system) {
  const auto* op = std::ranges::find(coll_op_names, one.key.op, &Name<CollOp>::text);
  if (!is_finished(one, "coll") || op == coll_op_names.end()) return std::nullopt;
  // An empty call returns at once, and a pattern's blocks are not equal.
  if (one.key.size_bytes == 0 || one.key.axes.contains(keys::pattern)) return std::nullopt;
  return CollectiveCall{op->value, static_cast<std::size_t>(one.key.ranks),
                        nodes_of(one.key, system), one.bytes()};
}

std::optional<Exchange> exchange_of(const Case& one, const System& system) {
  const auto* dtype = std::ranges::find(dtype_names, one.key.dtype, &Name<Dtype>::text);
  if (one.key.op != "dispatch" || dtype == dtype_names.end() ||
      one.key.axis(keys::route) == "allgather") {
    return std::nullopt;
  }
  const auto count = [&](const char* axis) {
    return static_cast<std::size_t>(std::max<std::int64_t>(one.number(axis), 0));
  };
  Exchange exchange{
      .shape = {count(keys::hidden), count(keys::experts) + count(keys::redundant_experts),
                count(keys::topk), dtype->value},
      .tokens = count(keys::tokens),
      .ranks = static_cast<std::size_t>(one.key.ranks),
      .nodes = nodes_of(one.key, system)};
  const auto row_bytes = static_cast<double>(exchange.shape.dispatch_row_bytes());
  const auto rows = [&](const char* convention, double header = 0) {
    return one.mean_per_rank(std::string(keys::convention) + convention) / (row_bytes + header);
  };
  const auto ranks = static_cast<double>(exchange.ranks);
  const auto nodes = static_cast<double>(exchange.nodes);
  const double selections = rows("selections_plus16", 16);
  if (!std::isfinite(selections) || selections <= 0 || exchange.shape.experts == 0)
    return std::nullopt;
  const double busiest = rank_skew(one);
  exchange.direct = LinkLoad{1 / nodes - 1 / ranks, 1 - 1 / nodes} * (selections * busiest);
  // A rank gets a token once at most, however hot its experts are.
  const auto tokens = static_cast<double>(exchange.tokens);
  exchange.deduplicated = {
      std::min(rows("remote_ranks") / (ranks - 1) * busiest, tokens) * (ranks - nodes),
      nodes > 1 ? std::min(rows("remote_nodes") * busiest, tokens * (nodes - 1)) : 0};
  return exchange;
}

}  // namespace

std::string gpu_of(const Run& run) {
  return run.setting(run.imported() ? keys::device : keys::gpu_name);
}

std::optional<System> system_of(const Run& run) {
  if (run.environment.contains(keys::system)) return from_stored_form(run.setting(keys::system));
  const System* known = run.marks().empty() ? system_of_gpu(gpu_of(run)) : nullptr;
  return known != nullptr ? std::optional(*known) : std::nullopt;
}

std::vector<StoredCase> predictable_cases(const Run& run, const System& system) {
  std::vector<StoredCase> stored;
  // Only a dispatch records the loads, and its combine comes after it.
  std::map<std::tuple<std::string, std::string, Texts>, Exchange> exchanges;
  for (const Case& one : run.cases) {
    if (const auto call = collective_of(one, system)) stored.push_back({&one, call});
    if (!is_finished(one, "moe") || (one.key.op != "dispatch" && one.key.op != "combine")) continue;
    const std::tuple workload(one.key.backend, one.key.dtype, one.key.axes);
    if (const auto exchange = exchange_of(one, system)) exchanges[workload] = *exchange;
    if (exchanges.contains(workload)) stored.push_back({&one, {}, exchanges[workload]});
  }
  return stored;
}

Estimate expected_time(const StoredCase& stored, const System& system) {
  const Case& one = *stored.one;
  // Virtual nodes cross no network, and fewer blocks are slower on purpose.
  if (!one.traits.gpu_memory || one.key.axes.contains(keys::ranks_per_node) ||
      one.key.axes.contains(keys::blocks)) {
    return {};
  }
  if (const auto& call = stored.call) {
    // With several ranks on a node, a healthy cluster may reach a third of a link in these.
    const bool erratic =
        !was_measured(call->op) && !call->is_ring() && call->nodes > 1 && call->ranks > call->nodes;
    return erratic ? Estimate() : predict_collective(system, *call);
  }
  const ExchangeTimes times = predict_exchange(system, best_library, stored.exchange);
  return stored.combines() ? times.combine : times.dispatch;
}

}  // namespace moebench
