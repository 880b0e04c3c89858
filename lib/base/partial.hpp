#pragma once

#include <fmt/core.h>

#include <filesystem>

namespace moebench {

/// The name under which a process writes a file until it is whole. Each has its own, so that two
/// that write the same file at once cannot mix their bytes.
inline std::filesystem::path partial_path(const std::filesystem::path& path, int process) {
  return fmt::format("{}.{}.partial", path.string(), process);
}

}  // namespace moebench
