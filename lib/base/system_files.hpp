#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

// What /proc and /sys list may vanish at any moment, so these give nothing instead of failing.
namespace moebench {

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

std::string first_line(const std::filesystem::path& file);

/// The fields of /proc/PID/stat after the program's name, so from the state on.
std::vector<std::string> process_stat(pid_t process);

}  // namespace moebench
