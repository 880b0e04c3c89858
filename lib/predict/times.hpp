#pragma once

#include <string>
#include <vector>

#include "base/shape.hpp"
#include "predict/estimate.hpp"
#include "predict/system.hpp"
#include "workload/feed_forward.hpp"

// Predicted times. Throughout, a node is the ranks that share the fast link.
namespace moebench {

/// What passes through the busiest link of each kind, in rows or in bytes.
struct LinkLoad {
  double node = 0;
  double network = 0;

  LinkLoad operator*(double factor) const { return {node * factor, network * factor}; }
};

/// A dispatch and its combine.
struct Exchange {
  MoeShape shape;
  std::size_t tokens = 0;
  std::size_t ranks = 0;
  std::size_t nodes = 0;
  /// Rows, when each selection is sent by itself, and when a token goes once to a rank or node.
  LinkLoad direct;
  LinkLoad deduplicated;
};

struct ExchangeTimes {
  std::string library;
  Estimate dispatch;
  Estimate combine;
};

inline constexpr std::string_view best_library = "best";

/// Those that have a dispatch and a combine on that system.
std::vector<std::string> libraries_of(const System& system);
/// `library` is one of these, or `best`: the one whose range ends lowest, so that a measured time
/// beats a slightly better guess.
ExchangeTimes predict_exchange(const System& system, std::string_view library,
                               const Exchange& exchange);

/// What one rank's experts have to do.
struct ExpertWork {
  std::size_t active = 0;  ///< The experts that got rows, and whose weights must be read.
  std::size_t rows = 0;
};

/// Servers give their decode kernels up to 256 tokens a rank.
inline constexpr std::size_t least_prefill_tokens = 257;

/// The slowest rank's time, averaged over the draws. None if the GPU or the width is unknown.
Estimate predict_experts(const System& system, const Exchange& exchange,
                         const FeedForward& feed_forward,
                         const std::vector<std::vector<ExpertWork>>& draws);

struct CollectiveCall {
  CollOp op = CollOp::allreduce;
  std::size_t ranks = 0;
  std::size_t nodes = 0;
  /// As nccl-tests counts them.
  double bytes = 0;

  double ranks_per_node() const { return static_cast<double>(ceil_div(ranks, nodes)); }
  /// The bytes that a rank sends.
  LinkLoad load() const;
  /// Whether it passes through every rank in turn, so that its latency grows in step with them.
  bool is_ring() const;
};

/// Whether the operation is among those that were measured.
bool was_measured(CollOp op);
/// NCCL's time, or on a run that of the back end `library`.
Estimate predict_collective(const System& system, const CollectiveCall& call,
                            std::string_view library = best_library);

}  // namespace moebench
