#pragma once

#include <functional>
#include <string>

#include "bench/backend.hpp"
#include "record/case.hpp"
#include "run/launch/pinning.hpp"

namespace moebench {

/// Runs `start_nccl`, which may make the world's communicator, and returns the topology that NCCL
/// dumped: on each host's first rank, and there only if it did. Collective.
std::string with_topology_dump(const MpiRanks& hosts, const std::function<void()>& start_nccl);

/// Fills in the links of `limits` from the attachments that the host's first rank has in its
/// `record`. `gpus` are those of all ranks. Collective.
void read_links(const MpiRanks& hosts, const Pinning& pinning, std::span<const VisibleGpu> gpus,
                const RankRecord& record, GpuLimits& limits);

/// Extends the links of `limits` to the ranks on other nodes that have this rank's `domain_of`,
/// which names each NVLink domain by its first rank.
void add_domains(const MpiRanks& world, const MpiRanks& hosts, std::span<const int> domain_of,
                 GpuLimits& limits);

}  // namespace moebench
