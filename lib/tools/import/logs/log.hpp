#pragma once

#include <optional>
#include <unordered_map>

#include "text/json.hpp"
#include "tools/import/import.hpp"
#include "tools/import/logs/log_lines.hpp"

// What the readers of all tools' logs share.
namespace moebench {

class Log;

struct LogFormat {
  const char* tool;
  /// Phrases with which the tool's own lines begin, single-spaced and without their "#". A file is
  /// tried if it has one, and what stands before one is a prefix.
  std::vector<std::string_view> signs;
  /// Adds the log's tests, with the keys that live cases would have. Throws InputError if the log
  /// has tests and none can be imported.
  void (*read)(Log& log);
  /// Phrases from within a line, for which a file is tried too.
  std::vector<std::string_view> inner_signs;
};

/// What the formats made of a file's lines. One job script can run several tools.
class LineUse {
 public:
  enum class Kind : char { text, numbers, used };

  void note(std::size_t line, Kind kind);
  /// Warns of the lines of numbers that no format has used.
  void warn_of_unused(const std::string& file, Imported& imported) const;

 private:
  std::vector<Kind> lines_;
};

/// One format's pass over a file: its lines, and the tests that it finds.
class Log : public LogLines {
 public:
  Log(LineReader& lines, const LogFormat& format, const LogHints& given, LineUse& use,
      Imported& into)
      : LogLines(lines, format.signs),
        hints(given),
        imported(into),
        tool_(format.tool),
        use_(use) {}

  /// Has the format read the file, and drops the tests that got no sweep.
  void read(const LogFormat& format);

  /// Moves to the next line that has a word; false after the last.
  bool next();
  /// Says that this line was read, or has a warning of its own. A line of numbers that no format
  /// says this of gets a warning.
  void use() { use_.note(line(), LineUse::Kind::used); }
  /// The rest of the file, from the first line that starts with "{"; nothing if there is none.
  std::optional<JsonDocument> json();

  /// Starts a test at that line. It is valid until the next one starts.
  LoggedTest& begin_test(std::size_t at, const std::set<std::string>& hosts = {});
  /// The current test's sweep with that key, whose size is ignored. It is made if it is new, and is
  /// valid until the next is made.
  Sweep& sweep(const CaseKey& key);

  template <class... Args>
  void warn(std::size_t at, fmt::format_string<Args...> format, Args&&... args) {
    imported.warn("{}, line {}: {}", name(), at, fmt::format(format, std::forward<Args>(args)...));
  }

  /// For a table that gives no cases: a warning, or the file's refusal if no table gives any.
  void leave_out(std::size_t at, std::string_view why) {
    left_out_.push_back(fmt::format("{}, line {}: {}", name(), at, why));
  }

  /// The count that such an option gave, or 0.
  std::int64_t hinted(const std::string& option) {
    imported.hints_needed.insert(option);
    return value_or(hints.counts, option);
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
  const char* tool_;
  LineUse& use_;
  std::unordered_map<std::string, std::size_t> sweeps_;
  std::vector<std::string> left_out_;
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

}  // namespace moebench
