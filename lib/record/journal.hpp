#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "record/case.hpp"

namespace moebench {

/// An append-only, checksummed copy of a rank's record. A kill can leave a flushed HDF5 file
/// unreadable, but at worst tears the last entry of a journal.
class Journal {
 public:
  /// What to do if the file exists. A replaced journal is whole at every moment.
  enum class Existing { refuse, replace };

  /// Starts with the planned cases. Throws InputError if the file cannot be made.
  Journal(std::filesystem::path path, RankRecord planned, Existing existing = Existing::refuse);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// Replaces the planned case at `index`.
  void finish_case(std::size_t index, CaseRecord finished);
  /// Plans more cases. One that it holds already, with that order and key, stays as it is.
  void add_cases(std::vector<CaseRecord> planned);
  /// Adds to the environment of record(), and so of the rank's final file, but not of the journal.
  void add_settings(const Texts& settings) {
    record_.environment.insert(settings.begin(), settings.end());
  }
  /// Where the case with that order is among the record's.
  std::size_t index_of(std::int64_t order) const { return indices_.at(order); }
  const RankRecord& record() const { return record_; }
  const std::filesystem::path& path() const { return path_; }
  std::uint64_t id() const { return id_; }

 private:
  void append(const std::string& payload);

  std::filesystem::path path_;
  RankRecord record_;
  std::map<std::int64_t, std::size_t> indices_;
  int descriptor_ = -1;
  std::uint64_t id_ = 0;
};

/// The record as of the last whole entry. Throws InputError if it is damaged or has no plan.
RankRecord read_journal(const std::filesystem::path& path);

/// A record as bytes for another rank of the same build, and back.
std::string pack_record(const RankRecord& record);
RankRecord unpack_record(std::string_view bytes);

/// Whether the file ends within its plan, as after a kill at its start. It then holds no result.
bool journal_lacks_plan(const std::filesystem::path& path);

/// What tells a journal from one that later takes its name. 0 if there is none.
std::uint64_t journal_id(const std::filesystem::path& path);

/// Whether another journal has taken the name of the one with that id.
bool journal_replaced(const std::filesystem::path& path, std::uint64_t id);

}  // namespace moebench
