#include "gpu/census.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "gpu/cuda_memory.hpp"
#include "kernels/cuda/team.hpp"

// Extensions of Open MPI and of MPICH's family. They are null in an MPI that lacks them.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
[[gnu::weak]] int MPIX_Query_cuda_support();
[[gnu::weak]] int MPIX_GPU_query_support(int gpu_type, int* is_supported);
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
}

namespace moebench {
namespace {

/// The first rank that says yes, or -1.
int first_rank(const MpiRanks& world, bool yes) {
  const std::vector<char> all = world.all_gather(static_cast<char>(yes));
  const auto first = std::find(all.begin(), all.end(), 1);
  return first == all.end() ? -1 : static_cast<int>(first - all.begin());
}

std::string first_reason(const MpiRanks& world, const std::string& mine) {
  const int first = first_rank(world, !mine.empty());
  return first < 0 ? "" : world.broadcast(mine, first);
}

int version_from(cudaError_t (*get)(int*)) {
  int version = 0;
  return get(&version) == cudaSuccess ? version : 0;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

VisibleGpu identify(int ordinal) {
  VisibleGpu gpu;
  std::string uuid = "GPU";
  std::size_t index = 0;
  for (const char byte : properties_of(ordinal).uuid.bytes) {
    const bool dash = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    uuid += fmt::format("{}{:02x}", dash ? "-" : "", static_cast<unsigned char>(byte));
    ++index;
  }
  uuid.copy(gpu.uuid.data(), gpu.uuid.size() - 1);
  check_cuda(cudaDeviceGetPCIBusId(gpu.bus_id.data(), gpu.bus_id.size(), ordinal),
             "cudaDeviceGetPCIBusId");
  lower(gpu.bus_id.data()).copy(gpu.bus_id.data(), gpu.bus_id.size() - 1);
  return gpu;
}

bool can_access(int from, int to) {
  int yes = 0;
  check_cuda(cudaDeviceCanAccessPeer(&yes, from, to), "cudaDeviceCanAccessPeer");
  return yes != 0;
}

}  // namespace

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
  return properties;
}

std::string cuda_driver_version() { return version_text(version_from(cudaDriverGetVersion)); }
std::string cuda_runtime_version() { return version_text(CUDART_VERSION); }

GpuSearch search_gpus(MpiRanks& world) {
  int count = 0;
  const cudaError_t code = cudaGetDeviceCount(&count);
  // CUDA reports a missing driver as one that is too old.
  const bool no_driver = code == cudaErrorStubLibrary || version_from(cudaDriverGetVersion) == 0;
  const int outdated = first_rank(world, !no_driver && code == cudaErrorInsufficientDriver);
  if (outdated == world.rank()) {
    throw RunError(
        "cudaGetDeviceCount failed: the driver is too old, with CUDA {} where this build needs {}; "
        "update it, build with an older CUDA, or choose --backend mpi,shm",
        cuda_driver_version(), cuda_runtime_version());
  }
  // That rank ends the run, and the error is printed once.
  if (outdated >= 0) world.rest();

  std::string reason;
  if (no_driver) {
    reason = "finds no CUDA driver; run on a node with NVIDIA GPUs";
  } else if (code == cudaErrorNoDevice || (code == cudaSuccess && count == 0)) {
    reason = "sees no GPU; ask the batch system for one, and check CUDA_VISIBLE_DEVICES";
  } else if (code != cudaSuccess) {
    reason = fmt::format("cannot start CUDA: {}; see what nvidia-smi says there",
                         cudaGetErrorString(code));
  }
  GpuSearch search{
      .obstacle = first_reason(
          world, reason.empty() ? "" : fmt::format("rank {} {}", world.rank(), reason))};
  for (int ordinal = 0; search.obstacle.empty() && ordinal < count; ++ordinal)
    search.visible.push_back(identify(ordinal));
  return search;
}

GpuCensus take_census(const MpiRanks& world, const MpiRanks& hosts,
                      const std::vector<VisibleGpu>& visible, int ordinal) {
  const int rank = world.rank();
  const std::span<const int> neighbours = hosts.members(hosts.node());
  GpuCensus census{world.all_gather(visible.at(ordinal)), std::vector<bool>(world.size())};
  const auto note = [](std::string& first, const std::string& text) {
    if (first.empty()) first = text;
  };
  for (const int peer : neighbours) {
    if (peer == rank) continue;
    const auto seen = std::find_if(visible.begin(), visible.end(), [&](const VisibleGpu& gpu) {
      return gpu.uuid == census.gpus[peer].uuid;
    });
    const auto theirs = static_cast<int>(seen - visible.begin());
    std::string gap;
    if (theirs == ordinal) {
      note(census.sharing,
           fmt::format("ranks {} and {} would share the GPU at {}, since their host has {} and "
                       "rank {} sees {}; start one rank for each GPU",
                       rank, peer, seen->bus_id.data(), counted(neighbours.size(), "rank"), rank,
                       counted(visible.size(), "GPU")));
    } else if (seen == visible.end()) {
      gap = fmt::format(
          "the GPU of rank {} is hidden from rank {}; let every rank see all GPUs of its host, "
          "without --gpus-per-task, --gpu-bind or a CUDA_VISIBLE_DEVICES of its own",
          peer, rank);
    } else if (can_access(ordinal, theirs) && can_access(theirs, ordinal)) {
      census.peer_access[peer] = true;
    } else {
      gap = fmt::format(
          "the GPUs of ranks {} and {} have no peer access; see nvidia-smi topo -p2p r, and use "
          "--ranks-per-node to group those that have",
          rank, peer);
    }
    note(census.host_gap, gap);
    if (world.node_of()[peer] == world.node()) note(census.node_gap, gap);
  }
  if (const std::size_t members = world.members(world.node()).size(); members > cuda::most_peers) {
    note(census.node_gap,
         fmt::format("a node has {} ranks, and ipc takes {}; cut it with --ranks-per-node", members,
                     cuda::most_peers));
  }
  for (std::string* text : {&census.sharing, &census.host_gap, &census.node_gap})
    *text = first_reason(world, *text);
  return census;
}

std::string cuda_mpi_obstacle(const MpiRanks& world) {
  constexpr int mpich_cuda = 0;
  int aware = 0;
  if (MPIX_Query_cuda_support != nullptr) {
    aware = MPIX_Query_cuda_support();
  } else if (MPIX_GPU_query_support != nullptr) {
    MPIX_GPU_query_support(mpich_cuda, &aware);
  }
  return first_reason(world, aware != 0 ? ""
                                        : "this MPI library does not report that it is CUDA-aware; "
                                          "load one that is, and switch its GPU support on");
}

}  // namespace moebench
