// At the end of a run, the rank or its watchdog writes the HDF5 file, syncs it to disk, and removes
// the journal. If both were killed, --resume does that, as does `report` on the rank's own host.

#include "record/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/files.hpp"
#include "record/journal_bytes.hpp"
#include "record/salvage.hpp"

namespace moebench {

using journal_bytes::Writer;

Journal::Journal(std::filesystem::path path, RankRecord planned, Existing existing)
    : path_(std::move(path)), record_(std::move(planned)) {
  const bool replace = existing == Existing::replace;
  const std::filesystem::path first_name = replace ? partial_path(path_, getpid()) : path_;
  descriptor_ =
      open(first_name.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (replace ? O_TRUNC : O_EXCL), 0666);
  if (descriptor_ < 0) {
    throw InputError("cannot create {}: {}; choose another --out", path_.string(), system_reason());
  }
  flock(descriptor_, LOCK_EX | LOCK_NB);
  id_ = journal_id(first_name);
  try {
    append(Writer()(journal_bytes::magic, format_version, record_).bytes());
    if (replace && (!sync_to_disk(descriptor_) || rename(first_name.c_str(), path_.c_str()) != 0))
      throw RunError("cannot replace {}: {}; check the folder", path_.string(), system_reason());
  } catch (const Error& error) {
    close(descriptor_);
    unlink(first_name.c_str());
    throw InputError("{}", error.what());
  }
  for (std::size_t i = 0; i < record_.cases.size(); ++i) indices_[record_.cases[i].order] = i;
}

Journal::~Journal() { close(descriptor_); }

void Journal::finish_case(std::size_t index, CaseRecord finished) {
  append(Writer()(std::uint64_t{index}, finished).bytes());
  record_.cases.at(index) = std::move(finished);
}

void Journal::add_cases(std::vector<CaseRecord> planned) {
  for (CaseRecord& one : planned) {
    const auto [entry, added] = indices_.emplace(one.order, record_.cases.size());
    if (added) record_.cases.emplace_back();
    if (added || record_.cases[entry->second].key != one.key)
      finish_case(entry->second, std::move(one));
  }
}

void Journal::append(const std::string& payload) {
  const std::string entry = Writer()(payload, journal_bytes::checksum(payload)).bytes();
  for (std::string_view rest = entry; !rest.empty();) {
    const ssize_t written = write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) {
      throw RunError("cannot write {}: {}; free space or choose another --out", path_.string(),
                     system_reason());
    }
    rest.remove_prefix(static_cast<std::size_t>(written));
  }
}

RankRecord read_journal(const std::filesystem::path& path) {
  Salvage read = salvage_journal(path);
  if (!read.damage.empty()) throw InputError("{}", read.damage);
  return std::move(read.record);
}

std::string pack_record(const RankRecord& record) { return Writer()(record).bytes(); }

RankRecord unpack_record(std::string_view bytes) {
  RankRecord record;
  journal_bytes::Reader{bytes}(record);
  return record;
}

std::uint64_t journal_id(const std::filesystem::path& path) {
  struct stat file{};
  return stat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

bool journal_replaced(const std::filesystem::path& path, std::uint64_t id) {
  const std::uint64_t now = journal_id(path);
  return now != 0 && now != id;
}

}  // namespace moebench
