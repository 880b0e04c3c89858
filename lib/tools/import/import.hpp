#pragma once

#include <filesystem>
#include <set>
#include <span>

#include "base/statistics.hpp"
#include "record/run.hpp"
#include "tools/import/hints.hpp"

namespace moebench {

/// More ranks or bytes than these in a file are a mistake.
inline constexpr int most_imported_ranks = 1 << 24;
inline constexpr std::int64_t most_imported_bytes = std::int64_t{1} << 50;

inline constexpr const char* unchecked_note = "data not checked";

/// One figure of a log.
struct Reading {
  std::uint64_t size_bytes = 0;
  /// NaN where the log gives none.
  double time_us = no_value;
  Status status = Status::ok;
  std::string note;
};

/// Cases that differ in their size alone. As records, they would take ten times the memory.
struct Sweep {
  CaseRecord common;
  /// Those of one size are the samples of one case.
  std::vector<Reading> readings;
};

/// One table of a log, from its heading to its footer.
struct LoggedTest {
  std::filesystem::path file;
  std::size_t line = 0;
  std::string tool;
  /// Sorted, each once.
  std::vector<std::string> hosts;
  bool finished = true;
  std::vector<Sweep> sweeps;
};

/// All that the readers found.
struct Imported {
  std::vector<LoggedTest> tests;
  /// Of the raw layouts.
  std::vector<CaseRecord> cases;
  /// Versions, device names and so on, each with the values that occur.
  std::map<std::string, std::set<std::string>> environment;
  /// Every guess and every loss gets one.
  std::vector<std::string> warnings;
  /// The files that were read.
  std::vector<std::filesystem::path> files;
  /// The options of LogHints that a log had a use for.
  std::set<std::string> hints_needed;

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    warnings.push_back(one_line(fmt::format(format, std::forward<Args>(args)...)));
  }
};

/// Reads the files, and all files below the folders, each in the format that its content shows. A
/// file that cannot be read is a warning if it lies in a folder. Throws InputError if it was named
/// itself, or if there is nothing to import.
Imported read_inputs(std::span<const std::filesystem::path> paths, const LogHints& hints);

/// Writes the rank files of a new run, without its tables.
void store_import(Imported imported, const std::filesystem::path& run,
                  const std::string& command_line);

/// The run that loading those files would give, without writing any.
Run run_of_import(Imported imported);

}  // namespace moebench
