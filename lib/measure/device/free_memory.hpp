#pragma once

#include <filesystem>

namespace moebench {

/// What a host can still give, in bytes.
struct FreeMemory {
  double total;
  /// The part that shared windows can have; infinite where unknown.
  double shared;
};

/// The least of what the kernel and this process's cgroups allow, and the room in /dev/shm.
FreeMemory free_memory(const std::filesystem::path& root = "/");

}  // namespace moebench
