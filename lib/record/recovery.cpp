#include "record/recovery.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/files.hpp"
#include "base/units.hpp"
#include "record/keys.hpp"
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

/// Asks for a lock of that kind, and gives it back at once.
Lock try_lock(const fs::path& path, int kind) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return Lock::unknown;
  const Lock found = flock(descriptor, kind | LOCK_NB) == 0 ? Lock::free
                     : errno == EWOULDBLOCK                 ? Lock::held
                                                            : Lock::unknown;
  close(descriptor);
  return found;
}

/// Only opening a file makes NFS ask its server, in place of its cache.
std::int64_t changed_at(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  struct stat file{};
  fstat(descriptor, &file);
  close(descriptor);
  return file.st_mtime;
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
  replace_file(file_of(run, rank, image.journal), image.bytes, Sync::yes);
  remove_superseded(file_of(run, rank, !image.journal));
}

void settle_rank(const fs::path& run, int rank, std::uint64_t id, const Texts& notes) try {
  const fs::path journal = file_of(run, rank, true);
  if (journal_replaced(journal, id)) return;
  if (present(file_of(run, rank, false))) return remove_superseded(journal);
  RankRecord record = read_journal(journal);
  record.environment.insert(notes.begin(), notes.end());
  convert_journal(journal, record);
} catch (const Error&) {
  // The report reads the journal instead, or names it.
  return;
}

std::optional<Salvage> take_over_rank(const fs::path& run, int rank) {
  const bool journal = !present(file_of(run, rank, false));
  const fs::path path = file_of(run, rank, journal);
  if (journal && (!present(path) || journal_lacks_plan(path))) return std::nullopt;
  Salvage read = salvage_rank(path, rank);
  if (read.damage.empty()) return read;
  if (read.record.ranks == 0) throw InputError("{}; copy it again", read.damage);
  // Named by its bytes, so that it takes the place of no other.
  const std::string bytes = read_bytes(path, 16 * gib);
  const std::string copy =
      fmt::format("{}.{:x}.damaged", path.string(), std::hash<std::string>()(bytes));
  replace_file(copy, bytes, Sync::yes);
  read.damage += "; it is kept as " + copy;
  return read;
}

std::unique_ptr<Journal> restart_rank(const fs::path& run, RankRecord planned) {
  const int rank = planned.rank;
  auto journal = std::make_unique<Journal>(file_of(run, rank, true), std::move(planned),
                                           Journal::Existing::replace);
  // Readers prefer it to the journal, so nothing may be measured while it is there.
  remove_superseded(file_of(run, rank, false));
  return journal;
}

Lock lock_of_rank(const fs::path& run, int rank) {
  if (rank == 0 && try_lock(run / "raw", LOCK_EX) == Lock::held) return Lock::held;
  return try_lock(file_of(run, rank, true), LOCK_SH);
}

bool died_on_this_host(const fs::path& run, const RankRecord& record) {
  utsname system{};
  uname(&system);
  const auto process = static_cast<pid_t>(to_integer(record.setting(keys::pid)).value_or(0));
  return record.setting(keys::host) == system.nodename && process > 0 && kill(process, 0) != 0 &&
         errno == ESRCH && lock_of_rank(run, record.rank) == Lock::free;
}

void show_life(const fs::path& run) { utimensat(AT_FDCWD, (run / "raw").c_str(), nullptr, 0); }

SignsOfLife signs_of_life(const fs::path& run, int rank) {
  return {changed_at(run / "raw"), changed_at(file_of(run, rank, true))};
}

void remove_partial_files_of(const fs::path& run, int rank, int process) {
  unlink(partial_path(file_of(run, rank, false), process).c_str());
  if (rank == 0) remove_partial_files(run, partial_path("", process));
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
