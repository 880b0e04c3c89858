#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/line_reader.hpp"

namespace moebench {

using LogWords = std::span<const std::string_view>;

/// A job's output without what launchers and log collectors put before each line: "0: ",
/// "[1,0]<stdout>:", "[0] ", "node7: " and time stamps.
class LogLines {
 public:
  explicit LogLines(LineReader& lines) : lines_(lines) {}

  /// Moves to the next line that has a word; false after the last. Open MPI tags each write, so a
  /// tag within a line also starts a new one.
  bool next();

  // All are valid until `next`.

  LogWords words() const { return LogWords(words_).subspan(prefixes_); }
  /// From the word at `index` to the end of the line; empty if there is none.
  std::string_view from(std::size_t index) const;
  /// With its prefixes.
  std::string_view whole() const { return text_; }
  /// Names the task that wrote the line, where the launcher numbers them.
  std::string_view task() const { return task_; }
  std::size_t line() const { return lines_.line(); }

 private:
  void split();

  LineReader& lines_;
  std::string_view rest_;
  std::string_view text_;
  std::string_view task_;
  std::vector<std::string_view> words_;
  std::size_t prefixes_ = 0;
};

/// The word after the first `key`; empty if there is none.
std::string_view word_after(LogWords words, std::string_view key);

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

}  // namespace moebench
