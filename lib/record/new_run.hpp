#pragma once

#include <filesystem>
#include <string>

#include "base/options.hpp"

namespace moebench {

/// The value of --out; empty if it is not given. Throws InputError if it is given but empty.
std::string named_run(const Arguments& arguments);

/// For a program of one process: --out, which must be unused, or else a fresh name.
std::filesystem::path choose_new_run(const Arguments& arguments);

/// What tells the files of one run from those of another.
std::string new_run_id();

/// Now, as 2025-01-31T12:00:00Z.
std::string utc_time_stamp();

}  // namespace moebench
