#pragma once

#include <ctime>
#include <filesystem>
#include <string>

#include "record/run.hpp"

namespace moebench {

/// A run's verdicts, findings, rates and readings in Prometheus' text format. Each series names the
/// `command`, so that the files of `node` and `health` can lie in one folder.
std::string prometheus_text(const Run& run, const std::string& command, std::time_t now);

/// Throws InputError unless --prometheus names a file that can be replaced.
void require_metrics_file(const std::filesystem::path& file);

}  // namespace moebench
