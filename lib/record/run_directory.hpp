#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "record/case.hpp"
#include "record/journal.hpp"

namespace moebench {

/// `moebench-<job id>`, or `moebench-<time>` without one, numbered if that is taken.
std::filesystem::path fresh_run_name(const std::string& job_id);

/// Throws InputError if `run` is a file, or a folder that holds a run or a run's tables.
void require_unused(const std::filesystem::path& run);

/// A rank's file in `run`, with the extension ".h5" or ".journal".
std::filesystem::path rank_path(const std::filesystem::path& run, int rank, const char* extension);

/// Makes the folders of a run. Throws InputError where it cannot.
void make_run_folder(const std::filesystem::path& run);

/// Makes the folders and the journal of `planned.rank`. Throws InputError where it cannot.
std::unique_ptr<Journal> start_rank(const std::filesystem::path& run, RankRecord planned);

/// Writes the rank's HDF5 file and removes its journal.
void finish_rank(const Journal& journal);

/// Passes on each readable rank, in order and one at a time, so that memory does not grow with
/// their number. Journals left by dead ranks become HDF5 files on the way. Returns a message for
/// each file that could not be read. Throws InputError if `run` is no run.
std::vector<std::string> for_each_rank(const std::filesystem::path& run,
                                       const std::function<void(RankRecord&&)>& visit);

}  // namespace moebench
