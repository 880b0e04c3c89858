#pragma once

#include <array>
#include <cstdint>

namespace moebench {

/// A function of one of the driver's libraries, or null. Linking those would keep the program from
/// starting where there is no driver.
void* driver_function(const char* library, const char* name);

/// Equal for GPUs that reach each other over NVLink switches, whatever their hosts.
struct FabricId {
  std::array<unsigned char, 16> cluster{};
  /// An administrator may partition a cluster into cliques, between which NVLink is closed.
  std::uint32_t clique = 0;

  bool exists() const { return cluster != FabricId().cluster; }
  bool operator==(const FabricId&) const = default;
};

/// As NVML tells it. There is none where NVML is missing or NVLink ends at the host.
FabricId fabric_of(const char* bus_id);

}  // namespace moebench
