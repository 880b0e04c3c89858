#pragma once

#include <map>
#include <span>
#include <string>

#include "base/marks.hpp"
#include "text/table.hpp"

namespace moebench {

/// What a report says, as Markdown for summary.md and more briefly as text for a terminal, and the
/// files that it writes. All text that goes in is plain text.
class Document {
 public:
  /// Every table and file shows the `marks`.
  explicit Document(Marks marks = {}) : marks_(std::move(marks)) {}

  /// A part of the given depth, from 1. A `detail` part is left out of the terminal's text.
  void heading(int depth, const std::string& title, bool detail = false);
  void paragraph(const std::string& text);
  /// Shows the first `most` items and counts the rest.
  void list(std::span<const std::string> items, std::size_t most = 20);
  /// Lines to copy, which are neither wrapped nor escaped. It must follow a paragraph.
  void verbatim(std::span<const std::string> lines);
  void table(const Table& table);

  /// `benchmark`/`backend`/`name`.
  static std::string path_of(const std::string& benchmark, const std::string& backend,
                             const std::string& name);
  /// A CSV file at that path.
  void file(const std::string& benchmark, const std::string& backend, const std::string& name,
            Table table) {
    file(path_of(benchmark, backend, name), std::move(table));
  }
  /// A CSV file, or any other, at a path that the program chose.
  void file(const std::string& path, Table table);
  void raw_file(const std::string& path, std::string content) { files_[path] = std::move(content); }

  /// Whether it has health findings, so that no verdict calls the run fine.
  bool unhealthy() const { return unhealthy_; }
  void mark_unhealthy() { unhealthy_ = true; }

  const std::string& markdown() const { return markdown_; }
  const std::string& text() const { return text_; }
  /// By path below the report's folder.
  const std::map<std::string, std::string>& files() const { return files_; }

 private:
  void add(const std::string& markdown, const std::string& text);

  Marks marks_;
  std::string markdown_;
  std::string text_;
  bool detail_ = false;
  bool unhealthy_ = false;
  std::map<std::string, std::string> files_;
};

/// A number in a CSV file of a back end's folder.
inline Cell csv_number(double value, int decimals = 6) { return fixed(value, decimals, "nan"); }
/// A table with the columns of a CSV header.
Table csv_table(const std::string& header);

// Cells as people read them; empty where there is no value.
Cell time_cell(double microseconds);
Cell size_cell(double bytes);
Cell ratio_cell(double ratio);
/// With as many decimals as make three digits.
Cell rate_cell(double gigabytes_a_second);

}  // namespace moebench
