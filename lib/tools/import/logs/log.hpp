#pragma once

#include <optional>

#include "text/line_reader.hpp"
#include "tools/import/import.hpp"

// What the readers of all tools' logs share.
namespace moebench {

using LogWords = std::span<const std::string_view>;

/// A job's output without what launchers and log collectors put before each line: "0: ",
/// "[1,0]<stdout>:", "[0] ", "node7: " and time stamps.
class Log {
 public:
  Log(LineReader& lines, const char* tool, const LogHints& given, Imported& into)
      : hints(given), imported(into), lines_(lines), tool_(tool) {}

  /// Moves to the next line that has a word; false after the last. Open MPI tags each write, so a
  /// tag within a line also starts a new one. The next four are valid until then.
  bool next();
  LogWords words() const { return LogWords(words_).subspan(prefixes_); }
  /// From the word at `index` to the end of the line; empty if there is none.
  std::string_view from(std::size_t index) const;
  /// With its prefixes.
  std::string_view whole() const { return text_; }
  /// Names the task that wrote the line, where the launcher numbers them.
  std::string_view task() const { return task_; }
  std::size_t line() const { return lines_.line(); }
  const std::string& name() const { return lines_.name(); }

  /// A test without sweeps, which starts at that line.
  LoggedTest new_test(std::size_t at, const std::set<std::string>& hosts) const {
    return {name(), at, tool_, {hosts.begin(), hosts.end()}};
  }
  template <class... Args>
  void warn(std::size_t at, fmt::format_string<Args...> format, Args&&... args) {
    imported.warn("{}, line {}: {}", name(), at, fmt::format(format, std::forward<Args>(args)...));
  }

  /// For a log that does not tell them.
  int hinted_ranks() {
    imported.hints_needed.insert("--ranks");
    return hints.ranks;
  }
  int hinted_nodes() {
    imported.hints_needed.insert("--nodes");
    return hints.nodes;
  }

  const LogHints& hints;
  Imported& imported;

 private:
  void split();

  LineReader& lines_;
  const char* tool_;
  std::string_view rest_, text_, task_;
  std::vector<std::string_view> words_;
  std::size_t prefixes_ = 0;
};

struct LogFormat {
  const char* tool;
  /// A file is tried if its start has one of these.
  std::vector<std::string_view> signs;
  /// Adds the log's tests, with the keys that live cases would have, to `log.imported`.
  void (*read)(Log& log);
};

/// A number of a log, which stands for all that would have been printed the same.
struct Printed {
  double value = no_value;
  /// Half a unit of its last digit.
  double slack = 0;

  Interval range() const { return {value - slack, value + slack}; }
};

/// Takes what printf makes of a number that is not negative, "inf" and "-nan" included.
std::optional<Printed> to_printed(std::string_view word);

/// The word after the first `key`; empty if there is none.
std::string_view word_after(LogWords words, std::string_view key);
bool contains_any(std::string_view text, LogWords parts);
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace moebench
