#pragma once

#include <string>

#include "comm/cuda/device.hpp"

// All-reduces on scratch memory at start-up. All are collective over the node, wait for the GPU,
// and give every rank the same answer.
namespace moebench::comm {

/// Why a small all-reduce fails in the node's peer memory; empty if it is right.
std::string try_peer_memory(CudaDevice& device, const MpiRanks& node);

/// The first call for a set of ranks checks each kernel, and times those that pass. The device
/// keeps the plan, and records it and the failures as choices.
const AllReducePlan& plan_all_reduce(CudaDevice& device, const MpiRanks& node);
/// What that first call takes meanwhile. Not collective.
MemoryNeed all_reduce_trial_need(int ranks, int blocks);

}  // namespace moebench::comm
