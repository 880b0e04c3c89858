#pragma once

#include <span>
#include <string>

#include "record/run.hpp"

namespace moebench {

/// One row for each case. Several runs are told apart by a `run` column holding their `names`.
std::string summary_csv(std::span<const Run> runs, std::span<const std::string> names);

}  // namespace moebench
