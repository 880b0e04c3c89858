#pragma once

#include "record/run.hpp"

namespace moebench {

/// The ranks' timelines of these passes, one after another, in the Trace Event format that Perfetto
/// opens. A rank is a process, with a track for its calls and one for each micro-batch.
std::string chrome_trace(const Run& run, const Cases& passes, const std::string& title);

}  // namespace moebench
