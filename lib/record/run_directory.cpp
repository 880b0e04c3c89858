#include "record/run_directory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <random>

#include "base/files.hpp"
#include "base/units.hpp"
#include "record/rank_file.hpp"
#include "record/recovery.hpp"
#include "record/salvage.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void refuse_used(const fs::path& run) {
  throw InputError(
      "--out {} already holds a run, which is never overwritten; name a new folder, or, if it is "
      "an interrupted MPI benchmark's, finish it with --resume",
      run.string());
}

/// Each rank's file. Where both exist the HDF5 file is whole, since it got its name last.
std::map<std::int64_t, fs::path> rank_files(const fs::path& run) {
  std::map<std::int64_t, fs::path> files;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(run / "raw", unreadable)) {
    const fs::path& path = entry.path();
    const std::string stem = path.stem();
    const auto rank = stem.starts_with("rank") ? to_integer(stem.substr(4)) : std::nullopt;
    if (!rank) continue;
    if (path.extension() == ".h5") files[*rank] = path;
    if (path.extension() == ".journal") files.emplace(*rank, path);
  }
  return files;
}

/// A journal's rank may have converted it since the folder was listed.
Salvage read_listed(const fs::path& path, std::int64_t rank) {
  try {
    return salvage_rank(path, rank);
  } catch (const InputError&) {
    const fs::path converted = fs::path(path).replace_extension(".h5");
    std::error_code unknown;
    if (converted == path || !fs::exists(converted, unknown)) throw;
    return salvage_rank(converted, rank);
  }
}

/// Throws InputError if `run` has a run's tables, or a rank's file other than `own`.
void require_no_other_run(const fs::path& run, const fs::path& own) {
  std::error_code unknown;
  const auto is_other = [&](const auto& entry) { return entry.second != own; };
  if (std::ranges::any_of(rank_files(run), is_other) || fs::exists(run / "summary.csv", unknown) ||
      fs::exists(run / "summary.md", unknown)) {
    refuse_used(run);
  }
}

std::string time_now(const char* format, std::tm* (*calendar)(const std::time_t*, std::tm*)) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), format, calendar(&now, &parts));
  return text.data();
}

}  // namespace

std::string named_run(const Arguments& arguments) {
  if (!arguments.given("--out")) return "";
  if (arguments.text("--out").empty()) throw InputError("--out is empty; name a new folder");
  return arguments.text("--out");
}

fs::path choose_new_run(const Arguments& arguments) {
  fs::path run = named_run(arguments);
  if (run.empty()) run = fresh_run_name("");
  require_unused(run);
  return run;
}

std::string new_run_id() { return fmt::format("{:08x}", std::random_device()()); }

std::string utc_time_stamp() { return time_now("%Y-%m-%dT%H:%M:%SZ", gmtime_r); }

fs::path fresh_run_name(const std::string& job_id) {
  const std::string base =
      "moebench-" + (job_id.empty() ? time_now("%Y%m%d-%H%M%S", localtime_r) : job_id);
  fs::path name = base;
  std::error_code unknown;
  for (int i = 2; fs::exists(name, unknown); ++i) name = fmt::format("{}-{}", base, i);
  return name;
}

bool is_run(const fs::path& path) { return !rank_files(path).empty(); }

void require_unused(const fs::path& run) {
  std::error_code unknown;
  if (fs::exists(run, unknown) && !fs::is_directory(run, unknown)) {
    throw InputError("--out {} is a file; name a new folder", run.string());
  }
  require_no_other_run(run, {});
}

fs::path rank_path(const fs::path& run, int rank, const char* extension) {
  return run / "raw" / fmt::format("rank{:05}{}", rank, extension);
}

void make_raw_folder(const fs::path& run) {
  std::error_code failure;
  fs::create_directories(run / "raw", failure);
  if (failure) {
    throw InputError("cannot create --out {}: {}; name a folder that you can write to",
                     run.string(), failure.message());
  }
}

std::unique_ptr<Journal> start_rank(const fs::path& run, RankRecord planned) {
  make_raw_folder(run);
  const fs::path path = rank_path(run, planned.rank, ".journal");
  if (planned.rank != 0) return std::make_unique<Journal>(path, std::move(planned));
  // Only one command can create this name, and it stays taken until that one has other files. So
  // the folder is checked afterwards.
  std::unique_ptr<Journal> journal;
  try {
    journal = std::make_unique<Journal>(path, std::move(planned));
    require_no_other_run(run, path);
  } catch (const InputError&) {
    if (journal) unlink(path.c_str());
    require_unused(run);
    throw;
  }
  return journal;
}

void remove_superseded(const fs::path& path) {
  const int folder = open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  const bool removed =
      folder >= 0 && sync_to_disk(folder) && (unlink(path.c_str()) == 0 || errno == ENOENT);
  const std::string reason = system_reason();
  if (folder >= 0) close(folder);
  if (!removed) throw RunError("cannot replace {}: {}; check the folder", path.string(), reason);
}

void convert_journal(const fs::path& journal, const RankRecord& record) {
  replace_file(fs::path(journal).replace_extension(".h5"), rank_file_bytes(record), Sync::yes);
  remove_superseded(journal);
}

void finish_rank(const Journal& journal) {
  if (journal_replaced(journal.path(), journal.id())) {
    throw RunError("another job has resumed this run and now writes {}; let that job finish it",
                   journal.path().string());
  }
  convert_journal(journal.path(), journal.record());
}

std::vector<std::string> for_each_rank(const fs::path& run,
                                       const std::function<void(RankRecord&&)>& visit) {
  const auto files = rank_files(run);
  if (files.empty()) {
    throw InputError("{} is not a run: it has no raw/rank*.h5; name the folder given to --out",
                     run.string());
  }
  std::vector<std::string> problems;
  for (const auto& [rank, path] : files) {
    try {
      const std::uint64_t journal = path.extension() == ".h5" ? 0 : journal_id(path);
      auto [record, damage] = read_listed(path, rank);
      if (!damage.empty()) problems.push_back(damage + "; copy it again, or use --resume");
      if (journal != 0 && damage.empty() && died_on_this_host(run, record))
        settle_rank(run, record.rank, journal, {});
      visit(std::move(record));
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
  return problems;
}

}  // namespace moebench
