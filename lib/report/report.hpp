#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "predict/system.hpp"

namespace moebench {

struct Report {
  /// For a terminal.
  std::string text;
  /// verdict_failed if a case is wrong, else unfinished if a case, a rank or a table is missing.
  ExitStatus status = ExitStatus::success;
  /// Whether health/findings.csv has a row. That alone does not change the status.
  bool unhealthy = false;
};

/// A host's switches, as the record has them; empty for an unknown host.
using SwitchesOf = std::function<std::string(const std::string& host)>;

/// Reduces the runs' rank files and writes every table below `out`. With several runs, summary.csv
/// and summary.md hold them all, and each run's other tables get a folder named after it.
/// A run that is reported into its own folder also gets summary.h5. A `system` takes the place
/// of the one that each run tells, and `switches` of their switches.
Report write_report(const std::vector<std::filesystem::path>& paths,
                    const std::filesystem::path& out, const std::optional<System>& system = {},
                    const SwitchesOf& switches = {});

}  // namespace moebench
