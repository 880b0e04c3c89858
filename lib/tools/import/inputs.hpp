#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "text/line_reader.hpp"
#include "tools/import/harvest.hpp"

namespace moebench {

struct Inputs {
  struct File {
    std::filesystem::path path;
    /// Whether the user gave it, rather than its folder.
    bool named = false;
  };

  /// Each once. A folder's files are together, and sorted by name.
  std::vector<File> files;
  std::vector<std::filesystem::path> folders;
};

/// Passes over hidden files, and warns of anything else in a folder that is no plain file. Throws
/// InputError for a path that does not exist.
Inputs find_inputs(std::span<const std::filesystem::path> paths, Harvest& harvest);

/// Refuses binary data and lines over 1 MiB.
LineReader open_input(const std::filesystem::path& file);

/// Absolute, without dots or a last slash. Links keep their own names.
std::filesystem::path full_path(const std::filesystem::path& path);

/// How many characters of the paths name the deepest folder above them all, with its slash.
std::size_t shared_folder_length(std::span<const std::filesystem::path> full_paths);

}  // namespace moebench
