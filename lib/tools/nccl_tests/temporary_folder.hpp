#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/error.hpp"
#include "base/files.hpp"

namespace moebench {

/// Throws InputError where it cannot.
inline std::string make_temporary_folder() {
  std::error_code unset;
  std::string folder = std::filesystem::temp_directory_path(unset) / "moebench-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    throw InputError("cannot make {}: {}; set TMPDIR", folder, system_reason());
  return folder;
}

/// All ranks of a host may do this at once, and one stops at a file that another has just removed.
inline void remove_temporary_folder(const std::filesystem::path& folder) {
  std::error_code failure;
  do {
    std::filesystem::remove_all(folder, failure);
  } while (failure == std::errc::no_such_file_or_directory && std::filesystem::exists(folder));
}

}  // namespace moebench
