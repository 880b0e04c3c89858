#pragma once

#include <filesystem>

namespace moebench {

/// The bytes that a host can still give: the least that the kernel and this process's cgroups
/// allow.
double free_memory(const std::filesystem::path& root = "/");

}  // namespace moebench
