#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string_view>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "predict/estimate.hpp"
#include "predict/system.hpp"

// The terms of the planner's model. The programs in fit/ find their values.
namespace moebench {

inline constexpr double no_limit = std::numeric_limits<double>::infinity();

/// Two times that partly hide each other: their sum at an overlap of 1, and nearer to the larger as
/// it grows. Below 1 it is more than the sum, as for a pipeline that is slow to fill.
inline double blend(double a, double b, double overlap) {
  return std::pow(std::pow(a, overlap) + std::pow(b, overlap), 1 / overlap);
}

/// A dispatch or a combine.
struct LegTerms {
  double latency_us = 0;
  double doubling_us = 0;  ///< More latency for each doubling of the ranks,
  double expert_ns = 0;    ///< each expert
  double channel_ns = 0;   ///< and each element of a token.
  double node_GBs = no_limit;
  double network_share = no_limit;  ///< Of the network's nominal rate.
  double row_ns = 0;                ///< For each row sent, whatever its size.
  double token_GBs = no_limit;      ///< Of reading or writing the rank's own tokens.
  double block_GBs = no_limit;      ///< The same for one block. With few experts, few blocks work.
  double overlap = 1;               ///< Of latency and work.
};

/// A roofline. The shares are of the GPU's nominal rates.
struct ExpertTerms {
  double latency_us = 0;
  double memory_share = 0;
  double compute_share = 0;
  double scan_ns = 0;  ///< For each token of all ranks.
  double overlap = 1;  ///< Of reading weights and multiplying.
};

/// A collective among 2 or among 8 GPUs of a node.
struct NodeTerms {
  double latency_us = 0;
  double GBs = 0;  ///< Bus bandwidth.
  double overlap = 1;
};

struct NetworkTerms {
  double hop_us = 0;
  double share = 1;  ///< Of the network's nominal rate.
};

/// NCCL takes the faster of a protocol for small messages and one for large.
template <class Terms>
struct Protocols {
  Terms small;
  Terms large;
};

template <class Terms>
struct Fitted {
  std::string_view kernel;
  std::string_view systems;
  /// The 10th and 90th percentile of measured over predicted, for rows that the fit did not see.
  Interval range;
  struct {
    MeasuredSpan ranks, tokens, hidden, size;
  } measured;
  Terms terms;
  /// Across nodes, the range from 128 MiB on. Clusters differ less in rate than in latency.
  Interval large_range;

  /// The system on which the terms were measured.
  const System& origin() const { return *find_system(split(systems, ' ')[0]); }
  bool covers(std::string_view system) const {
    return std::ranges::count(split(systems, ' '), system) > 0;
  }
  Estimate around(double us) const { return {us, us * range.low, us * range.high}; }
  /// Notes in `estimate` where `system` is not what was measured.
  void note_borrowing(Estimate& estimate, std::string_view subject, const System& system) const {
    if (covers(system.base) && !system.altered()) return;
    estimate.extrapolate(fmt::format("{} measured on {}, and scaled by the nominal rates", subject,
                                     covers(system.base) ? system.base : origin().name));
  }
};

/// The kernel's terms on that system, or else on the nearest relative.
template <class Terms, std::size_t count>
const Fitted<Terms>& find_fit(const std::array<Fitted<Terms>, count>& fits, std::string_view kernel,
                              const System& system) {
  for (const System* kin = find_system(system.base); kin != nullptr;
       kin = find_system(kin->relative)) {
    for (const Fitted<Terms>& fit : fits) {
      if (fit.kernel == kernel && fit.covers(kin->name)) return fit;
    }
  }
  throw RunError("{} has no terms for {}", system.base, kernel);
}

/// The rate on a link of `link` GB/s of a kernel that reached `reached` on one of `nominal`. A
/// slower link matters only once it is what limits the kernel.
inline double rate_on_link(double reached, double nominal, double link) {
  const double scaled = reached * link / nominal;
  return std::max(scaled, std::min(reached, usual_link_share * link));
}

#include "predict/fitted.inc"

}  // namespace moebench
