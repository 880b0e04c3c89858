#pragma once

#include <optional>

#include "diagnose/fabric.hpp"

namespace moebench {

/// A rate from outside the run, which alone can show that all links of a kind are slow.
struct Standard {
  enum class Source { stated, earlier, system, port, guess };

  Source source = Source::stated;
  double gbs = no_value;
  /// Links are slow below the one rate and proven from the other on. Between them nothing is known.
  double slow_below_gbs = 0;
  double met_from_gbs = no_value;

  /// As "the rate given to --expect".
  const char* describe() const;
};

/// The most trustworthy one that the group has.
std::optional<Standard> standard_of(const LinkGroup& group);

/// The share of a rate that is left after a relative `drop`: linear at first, and never 0.
double share_after(double drop);

}  // namespace moebench
