#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "tools/import/harvest.hpp"

namespace moebench {

/// Reads the files, and all files below the folders, each in the format that its content shows. A
/// file that cannot be read is a warning if it lies in a folder. Throws InputError if it was named
/// itself, or if there is nothing to import.
Harvest read_inputs(std::span<const std::filesystem::path> paths, const LogHints& hints);

/// Writes the rank files of a new run, without its tables.
void store_harvest(Harvest harvest, const std::filesystem::path& run,
                   const std::string& command_line);

}  // namespace moebench
