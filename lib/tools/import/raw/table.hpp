#pragma once

#include "text/table_reader.hpp"
#include "tools/import/import.hpp"

namespace moebench {

using ColumnKeys = std::span<const std::string>;

/// Whether the header has any of these `column_key`s.
bool has_column(ColumnKeys header, std::initializer_list<std::string_view> any);

/// A table of raw samples, whose cells are found by their column's name, a string literal. Every
/// failure is an InputError with the file and line.
class RawTable : public TableReader {
 public:
  using TableReader::TableReader;

  bool has(std::string_view name) const { return find({name}).has_value(); }
  /// Before the first row, so that the error has the header's line.
  void require(std::initializer_list<std::string_view> columns);
  std::size_t column(std::string_view name);

  std::int64_t count(std::string_view name, std::int64_t most = most_imported_bytes);
  int rank(std::string_view name) { return static_cast<int>(count(name, most_imported_ranks - 1)); }
  /// A number that is not negative. NaN for an empty cell, and for "nan" or "N/A".
  double amount(std::string_view name);
  /// 1 or 0, however Python or a spreadsheet wrote it. Unless `needed`, NaN as for `amount`.
  double truth(std::string_view name, bool needed = false);
  bool flag(std::string_view name) { return truth(name, true) == 1; }
  /// Text short enough to be part of a key.
  std::string label(std::string_view name);

  /// "rank0.csv, line 7", for a note.
  std::string place() const;
  /// The number that follows `word` in the file's name, as in "rank3.csv".
  std::optional<int> number_in_name(std::string_view word) const;

 private:
  std::map<std::string_view, std::size_t> columns_;
};

/// Gathers the files of one layout, and then makes their cases.
class RawLayout {
 public:
  virtual ~RawLayout() = default;

  virtual bool knows(ColumnKeys header) const = 0;
  virtual void read(RawTable& table, Imported& imported) = 0;
  /// Keeps a file that is no table if it tells something about the samples beside it.
  virtual bool take_description(const std::filesystem::path& /*file*/, std::string_view /*text*/) {
    return false;
  }
  virtual void finish(Imported& imported) = 0;
};

/// Names the first set of files, and those that would otherwise merge with it.
inline std::string imported_backend(std::size_t set) {
  return set == 0 ? "imported" : fmt::format("imported-{}", set + 1);
}

}  // namespace moebench
