#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/options.hpp"
#include "record/case.hpp"
#include "record/journal.hpp"

namespace moebench {

/// The value of --out; empty if it is not given. Throws InputError if it is given but empty.
std::string named_run(const Arguments& arguments);

/// For a program of one process: --out, which must be unused, or else a fresh name.
std::filesystem::path choose_new_run(const Arguments& arguments);

/// What tells the files of one run from those of another.
std::string new_run_id();

/// Now, as 2025-01-31T12:00:00Z.
std::string utc_time_stamp();

/// `moebench-<job id>`, or `moebench-<time>` without one, numbered if that is taken.
std::filesystem::path fresh_run_name(const std::string& job_id);

/// Whether it is a folder with the file of any rank.
bool is_run(const std::filesystem::path& path);

/// Throws InputError if `run` is a file, or a folder that holds a run or a run's tables.
void require_unused(const std::filesystem::path& run);

/// A rank's file in `run`, with the extension ".h5" or ".journal".
std::filesystem::path rank_path(const std::filesystem::path& run, int rank, const char* extension);

/// Makes the folders of a run, without claiming them. Throws InputError where it cannot.
void make_raw_folder(const std::filesystem::path& run);

/// Makes the folders and the journal of `planned.rank`. Throws InputError where it cannot. Rank 0's
/// claims the folder, and so must come first: of several commands, exactly one gets it.
std::unique_ptr<Journal> start_rank(const std::filesystem::path& run, RankRecord planned);

/// Removes a rank's file once the name of its successor, a file beside it, is on the disk.
void remove_superseded(const std::filesystem::path& path);

/// Puts an HDF5 file in the place of a journal that nothing will write again.
void convert_journal(const std::filesystem::path& journal, const RankRecord& record);

/// Converts the rank's own journal. Throws RunError if another job's has taken its place.
void finish_rank(const Journal& journal);

/// Passes on each readable rank, in order and one at a time, so that memory does not grow with
/// their number. A journal becomes an HDF5 file only if its rank died on this host, since nothing
/// proves that of another. Returns a message for each file that could not be read whole, and
/// passes on what is intact of a damaged journal. Throws InputError if `run` is no run.
std::vector<std::string> for_each_rank(const std::filesystem::path& run,
                                       const std::function<void(RankRecord&&)>& visit);

}  // namespace moebench
