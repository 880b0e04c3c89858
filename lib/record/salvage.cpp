#include "record/salvage.hpp"

#include <algorithm>
#include <climits>
#include <optional>

#include "base/files.hpp"
#include "base/units.hpp"
#include "record/journal.hpp"
#include "record/journal_bytes.hpp"
#include "record/rank_file.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_journal_bytes = 16 * gib;
/// Of a count, and of a checksum.
constexpr std::size_t word_bytes = 8;

std::uint64_t word_at(std::string_view bytes, std::size_t at) {
  std::uint64_t word = 0;
  if (at < bytes.size()) bytes.copy(reinterpret_cast<char*>(&word), word_bytes, at);
  return word;
}

/// The entry at the start of some bytes, read as far as they allow.
struct JournalEntry {
  JournalEntry(std::string_view bytes, bool first) : length(word_at(bytes, 0)) {
    const std::string_view rest = bytes.substr(std::min(word_bytes, bytes.size()));
    journal_bytes::Reader reader(rest);
    if (first) {
      reader(mark, version, plan);
    } else {
      reader(index, finished);
    }
    // The payload shows where it ends, and so tells a damaged length from a file that ends early.
    const bool agrees = reader.whole() && rest.size() - reader.bytes_left() == length;
    const bool fits = length <= most_journal_bytes && length + word_bytes <= rest.size();
    cut = !fits && length <= most_journal_bytes && (agrees || !reader.whole());
    summed = fits && (agrees || first) &&
             word_at(rest, length) == journal_bytes::checksum(rest.substr(0, length));
    intact = summed && agrees && (!first || mark == journal_bytes::magic);
  }

  std::uint64_t length;
  bool cut = false;
  /// Whether its checksum is right, as that of a newer format's plan is too.
  bool summed = false;
  bool intact = false;
  std::string mark;
  int version = 0;
  RankRecord plan;
  std::uint64_t index = 0;
  CaseRecord finished;
};

/// Where the next intact case starts, or the end. A damaged length cannot be trusted to say.
std::size_t next_intact(std::string_view bytes, std::size_t at) {
  for (; at < bytes.size(); ++at) {
    // A length, an index and a benchmark's name: few places look like that.
    const std::uint64_t length = word_at(bytes, at), name = word_at(bytes, at + 2 * word_bytes);
    if (length > 0 && length < bytes.size() - at && word_at(bytes, at + word_bytes) <= UINT_MAX &&
        name > 0 && name <= UCHAR_MAX && JournalEntry(bytes.substr(at), false).intact)
      break;
  }
  return at;
}

using CasesByIndex = std::map<std::uint64_t, CaseRecord>;

/// A lost entry that finished no open case may have found wrong data in a finished one. Its index
/// or its key says in which, unless both are damaged.
void withdraw_replaced(CasesByIndex& cases, const JournalEntry& lost) {
  std::vector<CaseRecord*> suspects;
  for (auto& [index, one] : cases) {
    if (index != lost.index && one.key != lost.finished.key) continue;
    if (one.status == Status::incomplete) return;
    if (one.status == Status::ok) suspects.push_back(&one);
  }
  // Bytes that were wiped say nothing, though they read as the index 0.
  if (lost.index == 0 && lost.finished.key == CaseKey()) return;
  for (CaseRecord* one : suspects) *one = {one->key, one->order, one->participants};
}

}  // namespace

Salvage salvage_journal(const std::filesystem::path& path) {
  const std::string file = read_bytes(path, most_journal_bytes);
  const std::string_view bytes = file;
  Salvage read;
  CasesByIndex cases;
  std::vector<std::string> lost;
  bool planned = false;
  for (std::size_t at = 0; at < bytes.size();) {
    JournalEntry entry(bytes.substr(at), at == 0);
    if (entry.summed && entry.mark == journal_bytes::magic && entry.version > format_version) {
      throw InputError("{} has format {}, newer than this program's {}; upgrade moebench",
                       path.string(), entry.version, format_version);
    }
    if (!entry.intact) {
      const std::size_t next = next_intact(bytes, at + 1);
      if (entry.cut && next == bytes.size()) break;
      lost.push_back(fmt::format("{}-{}{}", at, next - 1, at == 0 ? " (its plan)" : ""));
      withdraw_replaced(cases, entry);
      at = next;
      continue;
    }
    if (at == 0) {
      planned = true;
      read.record = std::move(entry.plan);
      for (CaseRecord& one : read.record.cases) cases.emplace(cases.size(), std::move(one));
      read.record.cases.clear();
    } else {
      cases[entry.index] = std::move(entry.finished);
    }
    at += entry.length + 2 * word_bytes;
  }
  if (!planned && cases.empty()) {
    throw InputError("{} is {}", path.string(),
                     lost.empty() ? "no moebench journal, or its rank ended before writing its plan"
                                  : "damaged in its plan, or no moebench journal; copy it again");
  }
  for (auto& [index, one] : cases) read.record.cases.push_back(std::move(one));
  if (lost.empty()) return read;
  constexpr std::size_t most_named = 3;
  const std::size_t named = std::min(lost.size(), most_named);
  read.damage =
      fmt::format("{} is damaged in bytes {}{}, and only the rest was read", path.string(),
                  join(std::span(lost).first(named), ", "), named < lost.size() ? " and more" : "");
  return read;
}

Salvage salvage_rank(const std::filesystem::path& path, std::int64_t rank) {
  Salvage read = path.extension() == ".h5" ? Salvage{read_rank_file(path)} : salvage_journal(path);
  const bool lost_plan = read.record.ranks == 0 && !read.damage.empty();
  if (lost_plan && rank >= 0 && rank < INT_MAX) read.record.rank = static_cast<int>(rank);
  if (read.record.rank != rank) {
    throw InputError("{} holds rank {}; give it its own name back", path.string(),
                     read.record.rank);
  }
  return read;
}

bool journal_lacks_plan(const std::filesystem::path& path) {
  const std::string bytes = read_bytes(path, most_journal_bytes);
  // Whatever is there must be the start of a plan: two lengths, and then the magic.
  const std::string mark =
      bytes.substr(std::min(bytes.size(), 2 * word_bytes), journal_bytes::magic.size());
  return journal_bytes::magic.starts_with(mark) && JournalEntry(bytes, true).cut &&
         next_intact(bytes, 1) >= bytes.size();
}

}  // namespace moebench
