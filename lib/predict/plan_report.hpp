#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "predict/plan.hpp"

namespace moebench {

struct PlanEntry {
  Workload workload;
  std::size_t ranks;
  std::size_t nodes;
  Plan plan;
};

/// A list with an object for each case.
std::string plan_json(std::span<const PlanEntry> cases, const LinkRates& rates);
/// For a terminal: a table for each workload, with a row for each cluster, and a legend.
std::string plan_tables(std::span<const PlanEntry> cases, const LinkRates& rates,
                        std::size_t ranks_per_node);

}  // namespace moebench
