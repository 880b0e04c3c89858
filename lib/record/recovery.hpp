#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "record/journal.hpp"

// Single ranks' files in a run that ended early, or whose nodes share no folder.
namespace moebench {

/// The bytes of a rank's file, on their way to rank 0.
struct RankImage {
  bool journal = false;
  std::string bytes;
};

/// Nothing if the rank has no file.
std::optional<RankImage> load_image(const std::filesystem::path& run, int rank);
/// Replaces whatever file the rank has in `run`.
void store_image(const std::filesystem::path& run, int rank, const RankImage& image);

/// Turns the journal of a rank that will write no more into its HDF5 file, adding `notes` to its
/// environment, and removes what its `process` left half written. On a full disk the journal stays.
void settle_rank(const std::filesystem::path& run, int rank, int process, const Texts& notes);

/// What the rank has stored, or nothing. Throws InputError for a file that cannot be read.
std::optional<RankRecord> find_rank(const std::filesystem::path& run, int rank);

/// Starts a journal in place of the rank's files. A kill leaves the old record or the new.
std::unique_ptr<Journal> restart_rank(const std::filesystem::path& run, RankRecord planned);

/// Whether a process still holds the rank's journal or, for rank 0, is ending the run.
bool rank_is_live(const std::filesystem::path& run, int rank);

/// Removes half-written files whose names end in `suffix`. Nothing may be writing them.
void remove_partial_files(const std::filesystem::path& run, const std::string& suffix = ".partial");

}  // namespace moebench
