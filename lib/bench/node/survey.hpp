#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "bench/node/part.hpp"
#include "measure/sampler.hpp"

namespace moebench {

/// A part that this rank tests.
struct PartPlan {
  std::function<std::unique_ptr<Part>()> make;
  /// Each has a case, and the cases of all parts follow each other.
  std::vector<PartTest> tests;
  /// Of a GPU, with its position among those of the host.
  std::string bus_id;
  std::size_t position = 0;
};

/// Tests the parts, each on a thread of its own, and then keeps them all busy for
/// `burn_in_seconds`. The nodes of `hosts` are the real ones. Collective.
void survey_parts(std::span<const PartPlan> plans, std::span<CaseRecord> cases,
                  const Settings& settings, double burn_in_seconds, const MpiRanks& hosts,
                  Heartbeat& heartbeat);

}  // namespace moebench
