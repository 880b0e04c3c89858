#include <algorithm>
#include <cmath>

#include "base/coll_op.hpp"
#include "base/units.hpp"
#include "predict/fits.hpp"
#include "predict/run_curves.hpp"
#include "predict/times.hpp"

namespace moebench {
namespace {

/// The measured operation that moves its data most like this one.
CollOp measured_like(CollOp op) {
  switch (op) {
    case CollOp::allreduce:
    case CollOp::barrier:
      return CollOp::allreduce;
    case CollOp::allgather:
    case CollOp::broadcast:
      return CollOp::allgather;
    case CollOp::reduce_scatter:
    case CollOp::reduce:
      return CollOp::reduce_scatter;
    default:
      return CollOp::alltoall;
  }
}

using NodeFit = Fitted<Protocols<NodeTerms>>;

/// The time of the faster protocol, with `more_us` of latency.
double faster_protocol_us(const CollectiveCall& call, const System& system, const NodeFit& within,
                          const Protocols<NetworkTerms>& across, double more_us) {
  const LinkLoad bytes = call.load();
  const double hops = measured_like(call.op) == CollOp::allreduce
                          ? std::log2(call.nodes)
                          : static_cast<double>(call.nodes - 1);
  const auto on = [&](const NodeTerms& node, const NetworkTerms& network) {
    const double rate = rate_on_link(node.GBs, within.origin().nvlink_GBps, system.nvlink_GBps);
    const double work_ns =
        std::max(bytes.node / rate, bytes.network / (network.share * system.network_GBps));
    return blend(node.latency_us + more_us + network.hop_us * hops, work_ns / 1e3, node.overlap);
  };
  return std::min(on(within.terms.small, across.small), on(within.terms.large, across.large));
}

/// Between the times of 2 and of 8 ranks. Each rank adds one step of latency; beyond eight, so does
/// each of a ring, while a tree or a switch takes three for a doubling.
double collective_us(const CollectiveCall& call, const System& system, const NodeFit& pair,
                     const NodeFit& eight, const Protocols<NetworkTerms>& across) {
  const double local = std::min(call.ranks_per_node(), 8.0);
  const double steps = call.is_ring() ? static_cast<double>(call.ranks) - local
                                      : 3 * std::log2(call.ranks_per_node() / local);
  const double more_us =
      steps * std::max(eight.terms.small.latency_us - pair.terms.small.latency_us, 0.0) / 6;
  const double on_pair = faster_protocol_us(call, system, pair, across, more_us);
  const double on_eight = faster_protocol_us(call, system, eight, across, more_us);
  if (local <= 2) return on_pair;
  // The rate nears that of eight sooner than the latency does, since the part of the buffer that a
  // rank only copies shrinks quickly. An all-reduce copies none.
  const double by_rate = measured_like(call.op) == CollOp::allreduce
                             ? std::log2(local / 2) / 2
                             : (2 - local / (local - 1)) * 7 / 6;
  const double latency_share = std::min(eight.terms.small.latency_us / on_eight, 1.0);
  return std::lerp(on_pair, on_eight, std::lerp(by_rate, (local - 2) / 6, latency_share));
}

}  // namespace

bool was_measured(CollOp op) { return measured_like(op) == op; }

bool CollectiveCall::is_ring() const {
  return measured_like(op) == CollOp::allgather || measured_like(op) == CollOp::reduce_scatter;
}

LinkLoad CollectiveCall::load() const {
  const double local = ranks_per_node();
  const double outside = 1 - 1 / static_cast<double>(nodes);
  // A node's ranks share out what crosses the network.
  if (measured_like(op) == CollOp::allreduce)
    return LinkLoad{2 * (1 - 1 / local), 2 * outside / local} * bytes;
  if (is_ring() || op == CollOp::sendrecv) {
    const double shared_by = is_ring() ? local : 1;
    return LinkLoad{local > 1 ? 1.0 : 0.0, nodes > 1 ? 1 / shared_by : 0} *
           (bytes * bus_factor(op, static_cast<int>(ranks)));
  }
  return LinkLoad{(local - 1) / static_cast<double>(ranks), outside} * bytes;
}

Estimate predict_collective(const System& system, const CollectiveCall& call,
                            std::string_view library) {
  if (system.curves) return system.curves->collective(system, library, call);
  const std::string op = name_in(coll_op_names, measured_like(call.op));
  const NodeFit& within = find_fit(collective_fits, op + "_8", system);
  const auto& across = find_fit(network_fits, op, system);
  const double us = collective_us(call, system, find_fit(collective_fits, op + "_2", system),
                                  within, across.terms);

  const bool crosses = call.nodes > 1;
  const std::string subject = fmt::format("{} {} was", op, crosses ? "across nodes" : "in a node");
  const auto judged_by = [&](const auto& fit) {
    Estimate time = fit.around(us);
    if (crosses && call.bytes >= 128.0 * mib)
      time = {us, us * fit.large_range.low, us * fit.large_range.high};
    fit.note_borrowing(time, subject, system);
    time.extrapolate(subject, fit.measured.ranks, static_cast<double>(call.ranks), "ranks");
    // Past either end only the latency or only the rate counts, however far it is.
    const auto [least, most] = fit.measured.size;
    if (call.bytes < least || call.bytes > most) {
      time.extrapolate(fmt::format("{} measured from {} to {}", subject,
                                   format_bytes(std::llround(least)),
                                   format_bytes(std::llround(most))));
    }
    return time;
  };
  Estimate time = crosses ? judged_by(across) : judged_by(within);
  if (!was_measured(call.op)) {
    time.extrapolate(fmt::format("{} was not measured, and has the terms of {}",
                                 name_in(coll_op_names, call.op), op),
                     crosses ? 4 : 2);
  }
  return time;
}

}  // namespace moebench
