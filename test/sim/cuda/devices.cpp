#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "sim/cuda/driver.hpp"

namespace moebench::sim {
namespace {

constexpr int compute_major = 9;
constexpr int threads_per_multiprocessor = 2048;
constexpr int memory_kilohertz = 1'000'000;
constexpr int memory_bus_bits = 4096;
/// Small, so that evicting it is quick.
constexpr int l2_bytes = 64 << 10;

}  // namespace

std::size_t host_id() { return std::hash<std::string>()(driver().machine.host); }

int gpu_of(int device) {
  const std::vector<int>& visible = driver().machine.visible;
  require(device >= 0 && device < static_cast<int>(visible.size()), cudaErrorInvalidDevice,
          "there is no device of that ordinal");
  return visible[device];
}

std::string pci_bus_id(int gpu) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "0000:%02X:00.0", 0xA0 + gpu);
  return text.data();
}

}  // namespace moebench::sim

using namespace moebench::sim;

cudaError_t cudaDriverGetVersion(int* version) {
  *version = driver().machine.driver;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return cuda_call(__func__, [&] { *count = static_cast<int>(driver().machine.visible.size()); });
}

cudaError_t cudaSetDevice(int device) {
  return cuda_call(__func__, [&] {
    gpu_of(device);
    current_device() = device;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return cuda_call(__func__, [&] { *device = current_device(); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return cuda_call(__func__, [&] {
    const Machine& machine = driver().machine;
    const std::array<std::size_t, 2> uuid{host_id(), static_cast<std::size_t>(gpu_of(device))};
    *properties = {};
    std::snprintf(properties->name, sizeof properties->name, "Simulated GPU");
    std::memcpy(&properties->uuid, uuid.data(), sizeof properties->uuid);
    properties->major = compute_major;
    properties->multiProcessorCount = machine.multiprocessors;
    properties->maxThreadsPerMultiProcessor = threads_per_multiprocessor;
    properties->totalGlobalMem = machine.memory_bytes;
    properties->l2CacheSize = l2_bytes;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return cuda_call(__func__, [&] {
    gpu_of(device);
    switch (attribute) {
      case cudaDevAttrMultiProcessorCount:
        *value = driver().machine.multiprocessors;
        break;
      case cudaDevAttrMaxThreadsPerMultiProcessor:
        *value = threads_per_multiprocessor;
        break;
      case cudaDevAttrL2CacheSize:
        *value = l2_bytes;
        break;
      case cudaDevAttrMemoryClockRate:
        *value = memory_kilohertz;
        break;
      case cudaDevAttrGlobalMemoryBusWidth:
        *value = memory_bus_bits;
        break;
      default:
        throw Refusal{cudaErrorInvalidValue, "that attribute is not simulated"};
    }
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return cuda_call(__func__,
                   [&] { std::snprintf(text, length, "%s", pci_bus_id(gpu_of(device)).c_str()); });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return cuda_call(__func__, [&] {
    *can = gpu_of(device) != gpu_of(peer) && driver().machine.peer_access ? 1 : 0;
  });
}

/// Takes the place of Open MPI's. MPI itself is real: to it, device memory is host memory.
extern "C" int MPIX_Query_cuda_support() { return driver().machine.cuda_aware_mpi ? 1 : 0; }

// NVML, which the product looks up by name. All GPUs of a host give the same answer.
#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus_id*/, void** gpu) {
  *gpu = &driver();
  return 0;
}

/// Takes the nine words of version 2. As on an HGX board, a lone host's cluster is all zeros.
int nvmlDeviceGetGpuFabricInfoV(void* gpu, std::uint32_t* info) {
  if (gpu != &driver() || info[0] != 0x02000024) return 2;
  const auto clique = static_cast<std::uint32_t>(driver().machine.domain);
  const std::array<std::uint32_t, 8> answer{clique != 0 ? 1U : 0U, 0, 0, 0, 0, clique, 3, 0};
  std::memcpy(info + 1, answer.data(), sizeof answer);
  return 0;
}

// NOLINTEND(readability-identifier-naming)
}
#pragma GCC visibility pop
