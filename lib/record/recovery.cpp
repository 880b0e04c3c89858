#include "record/recovery.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/files.hpp"
#include "base/units.hpp"
#include "record/rank_file.hpp"
#include "record/run_directory.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

bool present(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

fs::path file_of(const fs::path& run, int rank, bool journal) {
  return rank_path(run, rank, journal ? ".journal" : ".h5");
}

}  // namespace

std::optional<RankImage> load_image(const fs::path& run, int rank) {
  for (const bool journal : {false, true}) {
    const fs::path path = file_of(run, rank, journal);
    if (present(path)) return RankImage{journal, read_bytes(path, 16 * gib)};
  }
  return std::nullopt;
}

void store_image(const fs::path& run, int rank, const RankImage& image) {
  replace_file(file_of(run, rank, image.journal), image.bytes);
  unlink(file_of(run, rank, !image.journal).c_str());
}

void settle_rank(const fs::path& run, int rank, int process, const Texts& notes) {
  const fs::path journal = file_of(run, rank, true);
  const fs::path file = file_of(run, rank, false);
  unlink(partial_path(file, process).c_str());
  if (rank == 0) remove_partial_files(run, partial_path("", process));
  try {
    if (!present(file)) {
      RankRecord record = read_journal(journal);
      record.environment.insert(notes.begin(), notes.end());
      write_rank_file(file, record);
    }
  } catch (const Error&) {
    // The report reads the journal instead, or names it.
    return;
  }
  unlink(journal.c_str());
}

std::optional<RankRecord> find_rank(const fs::path& run, int rank) {
  const bool journal = !present(file_of(run, rank, false));
  const fs::path path = file_of(run, rank, journal);
  if (journal && (!present(path) || journal_lacks_plan(path))) return std::nullopt;
  return read_rank(path, rank);
}

std::unique_ptr<Journal> restart_rank(const fs::path& run, RankRecord planned) {
  const int rank = planned.rank;
  auto journal = std::make_unique<Journal>(file_of(run, rank, true), std::move(planned),
                                           Journal::Existing::replace);
  // Readers prefer it to the journal, so nothing may be measured while it is there.
  const fs::path old = file_of(run, rank, false);
  if (unlink(old.c_str()) != 0 && errno != ENOENT)
    throw InputError("cannot replace {}: {}; check the folder", old.string(), system_reason());
  return journal;
}

bool rank_is_live(const fs::path& run, int rank) {
  if (journal_in_use(file_of(run, rank, true))) return true;
  const int folder = rank == 0 ? open((run / "raw").c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (folder < 0) return false;
  const bool held = flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(folder);
  return held;
}

void remove_partial_files(const fs::path& run, const std::string& suffix) {
  // --out may be a folder with other things in it, such as a home folder.
  const auto sweep = [&](const fs::path& folder, std::string_view prefix) {
    std::error_code gone;
    for (fs::recursive_directory_iterator entry(folder, gone), end; entry != end;
         entry.increment(gone)) {
      if (!prefix.empty()) entry.disable_recursion_pending();
      const std::string name = entry->path().filename();
      if (name.starts_with(prefix) && name.ends_with(suffix)) unlink(entry->path().c_str());
    }
  };
  sweep(run, "summary.");
  for (const char* folder : {"raw", "moe", "p2p", "async", "health"}) sweep(run / folder, "");
}

}  // namespace moebench
