#include "base/cuda/inventory.hpp"

#include <algorithm>

#include "base/cuda/fabric.hpp"
#include "base/cuda/memory.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

int version_from(cudaError_t (*get)(int*)) {
  int version = 0;
  return get(&version) == cudaSuccess ? version : 0;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

bool can_access(int from, int to) {
  int yes = 0;
  check_cuda(cudaDeviceCanAccessPeer(&yes, from, to), "cudaDeviceCanAccessPeer");
  return yes != 0;
}

std::vector<int> find_domains(const MpiRanks& world, const VisibleGpu& gpu) {
  const std::vector<FabricId> fabrics = world.all_gather(fabric_of(gpu.bus_id.data()));
  const FabricId& own = fabrics[world.rank()];
  int first = 0;
  while (fabrics[first] != own || !(own.exists() || world.is_neighbour(first))) ++first;
  return world.all_gather(first);
}

}  // namespace

VisibleGpu identify_gpu(int ordinal) {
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

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "cudaGetDeviceProperties");
  return properties;
}

std::string cuda_driver_version() { return version_text(version_from(cudaDriverGetVersion)); }
std::string cuda_runtime_version() { return version_text(CUDART_VERSION); }

GpuSearch search_gpus(const MpiRanks& world) {
  int count = 0;
  const cudaError_t code = cudaGetDeviceCount(&count);
  // CUDA reports a missing driver as one that is too old.
  const bool no_driver = code == cudaErrorStubLibrary || version_from(cudaDriverGetVersion) == 0;
  GpuSearch search;
  std::string reason;
  if (no_driver) {
    reason = "finds no CUDA driver; run on a node with NVIDIA GPUs";
  } else if (code == cudaErrorInsufficientDriver) {
    search.outdated = fmt::format(
        "cudaGetDeviceCount failed: the driver is too old, with CUDA {} where this build needs "
        "{}; update it, or build with an older CUDA",
        cuda_driver_version(), cuda_runtime_version());
    reason = "cannot start CUDA, since " + search.outdated;
  } else if (code == cudaErrorNoDevice || (code == cudaSuccess && count == 0)) {
    reason = "sees no GPU; ask the batch system for one, and check CUDA_VISIBLE_DEVICES";
  } else if (code != cudaSuccess) {
    reason = fmt::format("cannot start CUDA: {}; see what nvidia-smi says there",
                         cudaGetErrorString(code));
  }
  if (!reason.empty()) reason = fmt::format("rank {} {}", world.rank(), reason);
  search.obstacle = world.first_text(reason);
  for (int ordinal = 0; search.obstacle.empty() && ordinal < count; ++ordinal)
    search.visible.push_back(identify_gpu(ordinal));
  return search;
}

GpuInventory take_inventory(const MpiRanks& world, const MpiRanks& hosts,
                            const std::vector<VisibleGpu>& visible, int ordinal) {
  const int rank = world.rank();
  const std::span<const int> neighbours = hosts.members(hosts.node());
  GpuInventory inventory{world.all_gather(visible.at(ordinal)), std::vector<bool>(world.size())};
  inventory.domain_of = find_domains(world, visible.at(ordinal));
  const auto note = [](std::string& first, const std::string& text) {
    if (first.empty()) first = text;
  };
  for (const int peer : neighbours) {
    if (peer == rank) continue;
    const auto seen = std::find_if(visible.begin(), visible.end(), [&](const VisibleGpu& gpu) {
      return gpu.uuid == inventory.gpus[peer].uuid;
    });
    const auto theirs = static_cast<int>(seen - visible.begin());
    std::string gap;
    if (theirs == ordinal) {
      ++inventory.users;
      inventory.peer_access[peer] = true;
      note(inventory.sharing,
           fmt::format("ranks {} and {} would share the GPU at {}, since their host has {} and "
                       "rank {} sees {}; start one rank for each GPU",
                       rank, peer, seen->bus_id.data(), counted(neighbours.size(), "rank"), rank,
                       counted(visible.size(), "GPU")));
    } else if (seen == visible.end()) {
      // Its memory could be opened, but CUDA cannot be asked whether there is peer access.
      gap = fmt::format(
          "the GPU of rank {} is hidden from rank {}; let every rank see all GPUs of its host, "
          "without --gpus-per-task, --gpu-bind or a CUDA_VISIBLE_DEVICES of its own",
          peer, rank);
    } else if (can_access(ordinal, theirs) && can_access(theirs, ordinal)) {
      inventory.peer_access[peer] = true;
    } else {
      gap = fmt::format(
          "the GPUs of ranks {} and {} have no peer access; see nvidia-smi topo -p2p r, and set "
          "ranks-per-node to group those that have",
          rank, peer);
    }
    note(inventory.host_gap, gap);
    if (world.node_of()[peer] == world.node()) note(inventory.node_gap, gap);
  }
  for (std::string* text : {&inventory.sharing, &inventory.host_gap, &inventory.node_gap})
    *text = world.first_text(*text);
  return inventory;
}

}  // namespace moebench
