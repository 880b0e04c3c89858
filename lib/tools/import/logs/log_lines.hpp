#pragma once

#include <span>
#include <vector>

#include "text/line_reader.hpp"

namespace moebench {

using LogWords = std::span<const std::string_view>;

/// With one space for each run of blanks. Pasted text has no-break spaces, and joined files keep
/// their byte-order marks.
std::string single_spaced(std::string_view text);

/// The lines of a job's output, without what launchers and log collectors put before each.
///
/// No prefix is known in advance. Whatever stands before one of a tool's `signs` is one, and so is
/// any later start of a line that has the same pattern of words, numbers and punctuation.
class LogLines {
 public:
  LogLines(LineReader& lines, LogWords signs) : lines_(lines), signs_(signs) {}

  /// Without the prefix, and without the "#" of a heading, which pastes often lose.
  LogWords words() const { return words_; }
  bool had_hash() const { return had_hash_; }
  /// From the word at `index` to the end of the line, single-spaced; empty if there is none.
  std::string_view from(std::size_t index) const;
  /// For a format that finds a row by its shape: the words before `index` are a prefix too.
  void start_at(std::size_t index);

  std::string_view prefix() const { return prefix_; }
  /// The prefix without its time stamps, which names the task where a launcher labels them.
  std::string task() const;
  /// As it stands in the file.
  std::string_view whole() const { return whole_; }
  std::size_t line() const { return lines_.line(); }
  const std::string& name() const { return lines_.name(); }

 protected:
  /// Moves to the next line that has a word; false after the last. The views above are valid until
  /// then.
  bool advance();

 private:
  bool next_write();
  std::size_t find_sign() const;
  void learn_prefix(std::size_t length);
  void cut_at(std::size_t length);

  LineReader& lines_;
  LogWords signs_;
  /// Of the latest prefixes, the newest first. Hosts' names can differ in theirs.
  std::vector<std::string> patterns_;
  std::string_view rest_, whole_, tag_, prefix_;
  std::string text_;
  std::vector<std::string_view> words_;
  bool had_hash_ = false;
};

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace moebench
