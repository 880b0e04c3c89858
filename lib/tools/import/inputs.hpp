#pragma once

#include "text/line_reader.hpp"
#include "tools/import/import.hpp"

// The files of an import, and the steps that need all of them at once.
namespace moebench {

struct InputFile {
  std::filesystem::path path;
  /// Whether the user gave it, rather than its folder.
  bool named = false;
  /// Why it could not be read; empty if it could.
  std::string refusal;
};

struct Inputs {
  /// Each once. A folder's files are together, and sorted by name.
  std::vector<InputFile> files;
  std::vector<std::filesystem::path> folders;
};

/// Passes over hidden files, and warns of anything else in a folder that is no plain file. Throws
/// InputError for a path that does not exist.
Inputs find_inputs(std::span<const std::filesystem::path> paths, Imported& imported);

/// Refuses binary data and lines over 1 MiB, but not the NULs that a crash leaves.
LineReader open_input(const std::filesystem::path& file);

/// Absolute, without dots or a last slash. Links keep their own names.
std::filesystem::path full_path(const std::filesystem::path& path);

/// How many characters of the paths name the deepest folder above them all, with its slash.
std::size_t shared_folder_length(std::span<const std::filesystem::path> full_paths);

/// Gives tests without their two hosts those of their file's name or other tests. A refused file
/// that is named like a pair's log becomes a failed test, and any other a warning or an InputError.
void complete_pairs(const Inputs& inputs, Imported& imported);

/// Gives the tests' cases keys of their own, and adds no more than that takes, so that they still
/// match a live run's: `hosts` if there are several pairs of hosts, `repeat` where a file has a
/// case twice, and `log` where two files have one.
void label_tests(std::span<LoggedTest> tests);

/// Whether its name and its folder's are those of a fleet of Macs: `<node>/results_*/`.
bool is_fleet_file(const std::filesystem::path& file);
/// A folder that lies beside a node's, and from which nothing was read, is a node without results.
void read_fleet(const Inputs& inputs, Imported& imported);

}  // namespace moebench
