#pragma once

#include <optional>

#include "predict/times.hpp"
#include "record/run.hpp"

// A stored run in the planner's terms.
namespace moebench {

/// The name of the run's GPU; empty if it does not tell.
std::string gpu_of(const Run& run);

/// The system that the run was started with, or else the one that its GPU's name tells.
std::optional<System> system_of(const Run& run);

/// A finished case among several ranks: a collective, or a leg of an exchange.
struct StoredCase {
  const Case* one = nullptr;
  std::optional<CollectiveCall> call;
  Exchange exchange;

  bool combines() const { return one->key.op == "combine"; }
};

/// Those of the run's cases that the planner has terms for.
std::vector<StoredCase> predictable_cases(const Run& run, const System& system);

/// What NCCL, or the best MoE library, takes for a case on GPUs. None for any other case.
Estimate expected_time(const StoredCase& stored, const System& system);

}  // namespace moebench
