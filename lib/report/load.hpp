#pragma once

#include "record/run.hpp"
#include "report/document.hpp"

namespace moebench {

/// The bisection rate, and latency quiet against loaded; nothing if the run has no loaded phase.
void report_load(const Run& run, Document& document);

}  // namespace moebench
