#pragma once

#include <array>
#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "record/journal.hpp"
#include "record/salvage.hpp"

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

/// Turns the journal with that `id`, whose rank will write no more, into an HDF5 file, adding
/// `notes` to its environment. Another job's journal stays, as does a damaged one, or any on a
/// full disk.
void settle_rank(const std::filesystem::path& run, int rank, std::uint64_t id, const Texts& notes);

/// What the rank has stored, or nothing, for a job that will replace its file. A damaged journal is
/// therefore copied aside. Throws InputError for a file whose plan cannot be read.
std::optional<Salvage> take_over_rank(const std::filesystem::path& run, int rank);

/// Starts a journal in place of the rank's files. A kill leaves the old record or the new.
std::unique_ptr<Journal> restart_rank(const std::filesystem::path& run, RankRecord planned);

/// `free` speaks only for this host, since some file systems do not pass locks between hosts.
enum class Lock { held, free, unknown };

/// Whether a process still holds the rank's journal or, for rank 0, is ending the run.
Lock lock_of_rank(const std::filesystem::path& run, int rank);

/// Whether the record's rank ran on this host, and both its process and its lock are gone.
bool died_on_this_host(const std::filesystem::path& run, const RankRecord& record);

/// A job calls show_life() this often, for those who cannot see its locks.
inline constexpr std::chrono::seconds life_interval{1};
void show_life(const std::filesystem::path& run);

/// Changes whenever the run shows life or the rank writes. No clocks need agree.
using SignsOfLife = std::array<std::int64_t, 2>;
SignsOfLife signs_of_life(const std::filesystem::path& run, int rank);

/// Removes what a rank's `process`, which will write no more, left half written.
void remove_partial_files_of(const std::filesystem::path& run, int rank, int process);

/// Removes half-written files whose names end in `suffix`. Nothing may be writing them.
void remove_partial_files(const std::filesystem::path& run, const std::string& suffix = ".partial");

}  // namespace moebench
