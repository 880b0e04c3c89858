#include "base/cuda/fabric.hpp"

#include <dlfcn.h>

namespace moebench {
namespace {

/// The layout of nvmlGpuFabricInfo_v2_t. NVML comes with the driver, but its header does not.
struct NvmlFabricInfo {
  std::uint32_t version = sizeof(NvmlFabricInfo) | 2U << 24U;
  std::array<unsigned char, 16> cluster{};
  int status = 0;
  std::uint32_t clique = 0;
  unsigned char state = 0;
  std::uint32_t health = 0;
};
static_assert(sizeof(NvmlFabricInfo) == 36);

constexpr unsigned char registration_completed = 3;

/// Whether the function exists and succeeds.
template <class... Arguments>
bool call_nvml(const char* name, Arguments... arguments) {
  const auto function =
      reinterpret_cast<int (*)(Arguments...)>(driver_function("libnvidia-ml.so.1", name));
  return function != nullptr && function(arguments...) == 0;
}

}  // namespace

void* driver_function(const char* library, const char* name) {
  if (void* present = dlsym(RTLD_DEFAULT, name)) return present;
  void* loaded = dlopen(library, RTLD_LAZY);
  return loaded != nullptr ? dlsym(loaded, name) : nullptr;
}

FabricId fabric_of(const char* bus_id) {
  // It stays started, since starting is slow and each communicator asks again.
  static const bool started = call_nvml("nvmlInit_v2");
  void* gpu = nullptr;
  NvmlFabricInfo info;
  const bool known = started && call_nvml("nvmlDeviceGetHandleByPciBusId_v2", bus_id, &gpu) &&
                     call_nvml("nvmlDeviceGetGpuFabricInfoV", gpu, &info) &&
                     info.state == registration_completed && info.status == 0;
  return known ? FabricId{info.cluster, info.clique} : FabricId();
}

}  // namespace moebench
