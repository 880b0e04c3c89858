// A journal's bytes. Numbers are little-endian. A string, list or map is a u64 count and then its
// items.
//
//   entry           the payload as a string, and its 64-bit FNV-1a. Reading stops at the first
//                   damaged entry.
//   first payload   the string "moebench journal"; i32 format, rank and ranks; the maps environment
//                   and attachments; a list of cases
//   later payloads  a u64 index, and the case that replaces the one there or follows the last
//   case            benchmark, op and backend; i32 ranks and nodes; dtype; u64 size; the map axes;
//                   i64 order; i32 participants; i32 status (ok, skipped, incomplete, wrong, from
//                   0); note; the maps facts (f64) and series
//   series          i32 fold (0 slowest, 1 each), and a list of f64
//
// At the end of a run, the rank or its watchdog writes the HDF5 file, syncs it to disk, and removes
// the journal. If both were killed, --resume does that, as does `report` on the rank's own host.

#include "record/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <optional>

#include "base/files.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

static_assert(std::endian::native == std::endian::little, "journals are little-endian");

constexpr std::string_view magic = "moebench journal";

/// FNV-1a.
std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325ULL;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3ULL;
  return hash;
}

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// The fields of each structure in stored order, listed once for both directions.
template <class Archive, class T>
void fields(Archive& archive, T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, CaseKey>) {
    archive(value.benchmark, value.op, value.backend, value.ranks, value.nodes, value.dtype,
            value.size_bytes, value.axes);
  } else if constexpr (std::is_same_v<Plain, Series>) {
    archive(value.fold, value.values);
  } else if constexpr (std::is_same_v<Plain, CaseRecord>) {
    archive(value.key, value.order, value.participants, value.status, value.note, value.facts,
            value.series);
  } else {
    archive(value.rank, value.ranks, value.environment, value.attachments, value.cases);
  }
}

class Writer {
 public:
  template <class... Values>
  Writer& operator()(const Values&... values) {
    (put(values), ...);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { value.size(); }) {
      put(std::uint64_t{value.size()});
      for (const auto& item : value) put(item);
    } else {
      fields(*this, value);
    }
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  /// False once a read has run past the end.
  bool whole() const { return whole_; }

 private:
  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      whole_ = whole_ && rest_.size() >= sizeof value;
      if (!whole_) return;
      rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
      rest_.remove_prefix(sizeof value);
    } else if constexpr (requires { value.size(); }) {
      std::uint64_t count = 0;
      get(count);
      whole_ = whole_ && count <= rest_.size();
      for (; whole_ && count > 0; --count) get_item(value);
    } else {
      fields(*this, value);
    }
  }
  template <class Value>
  void get_item(std::map<std::string, Value>& map) {
    std::string name;
    get(name);
    get(map[name]);
  }
  template <class Sequence>
  void get_item(Sequence& sequence) {
    sequence.push_back({});
    get(sequence.back());
  }

  std::string_view rest_;
  bool whole_ = true;
};

/// The next entry's payload, or nothing at the end and at a torn or damaged entry.
std::optional<std::string> next_entry(Reader& file) {
  std::string payload;
  std::uint64_t sum = 0;
  file(payload, sum);
  if (!file.whole() || sum != checksum(payload)) return std::nullopt;
  return payload;
}

}  // namespace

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
    append(Writer()(magic, format_version, record_).bytes());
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
  const std::string entry = Writer()(payload, checksum(payload)).bytes();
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
  const std::string bytes = read_bytes(path, 16 * gib);
  Reader file(bytes);
  const std::string first = next_entry(file).value_or("");
  Reader plan(first);
  std::string mark;
  int version = 0;
  RankRecord record;
  plan(mark, version);
  if (mark == magic && version > format_version) {
    throw InputError("{} has format {}, newer than this program's {}; upgrade moebench",
                     path.string(), version, format_version);
  }
  plan(record);
  if (mark != magic || !plan.whole()) {
    throw InputError("{} is no moebench journal, or its rank ended before writing its plan",
                     path.string());
  }
  while (const auto payload = next_entry(file)) {
    Reader entry(*payload);
    std::uint64_t index = 0;
    CaseRecord finished;
    entry(index, finished);
    if (!entry.whole() || index > record.cases.size()) break;
    if (index == record.cases.size()) record.cases.emplace_back();
    record.cases[index] = std::move(finished);
  }
  return record;
}

std::string pack_record(const RankRecord& record) { return Writer()(record).bytes(); }

RankRecord unpack_record(std::string_view bytes) {
  RankRecord record;
  Reader{bytes}(record);
  return record;
}

bool journal_lacks_plan(const std::filesystem::path& path) {
  const std::string bytes = read_bytes(path, 16 * gib);
  Reader file(bytes);
  next_entry(file);
  // Whatever is there must be the start of a plan: two lengths, and then the magic.
  const std::string mark = bytes.substr(std::min<std::size_t>(bytes.size(), 16), magic.size());
  return !file.whole() && magic.starts_with(mark);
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
