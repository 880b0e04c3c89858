#include "tools/import/osu_log.hpp"

#include <algorithm>

#include "text/table_reader.hpp"
#include "tools/import/log_lines.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_columns = 32;

/// Names have spaces, as in "Avg Latency(us)" and "Bandwidth (MB/s)". Each ends with its unit or is
/// one of a few single words.
std::vector<std::string> column_names(LogWords words) {
  std::vector<std::string> names;
  std::string name;
  for (const std::string_view word : words) {
    name += column_key(word);
    if (name.ends_with(')') || name.ends_with("/s") || name == "iterations" || name == "validation")
      names.push_back(std::exchange(name, {}));
  }
  if (names.size() > most_columns) names.clear();
  return names;
}

class Parser {
 public:
  explicit Parser(LineReader& lines) : lines_(lines) {}

  std::vector<OsuTest> run() {
    while (lines_.next()) {
      const LogWords words = lines_.words();
      if (words[0] == "#" && words.size() > 1) {
        read_comment(words.subspan(1));
      } else if (words[0] == "MPI" && words.size() > 4 && words[1] == "startup():") {
        read_startup(words.subspan(2));
      } else if (!tests_.empty() && !read_row(words, tests_.back())) {
        read_other(tests_.back());
      }
    }
    return std::move(tests_);
  }

 private:
  void read_title(LogWords words) {
    OsuTest test{.line = lines_.line(), .library = excerpt(words[1])};
    test.hosts = std::exchange(hosts_, {});
    for (const std::string_view word : words.subspan(2)) {
      if (word == "Test") break;
      test.title = excerpt(test.title + (test.title.empty() ? "" : " ") + std::string(word));
    }
    if (words.back().starts_with('v')) test.version = excerpt(words.back().substr(1));
    tests_.push_back(std::move(test));
  }

  /// With several datatypes, one title heads a table for each.
  OsuTest& next_table() {
    if (tests_.back().rows.empty()) return tests_.back();
    std::vector<OsuTest::Row> rows = std::exchange(tests_.back().rows, {});
    OsuTest next = tests_.back();
    tests_.back().rows = std::move(rows);
    next.line = lines_.line();
    next.damaged_lines.clear();
    next.failure.clear();
    return tests_.emplace_back(std::move(next));
  }

  void read_comment(LogWords words) {
    if (words[0] == "OSU" && words.size() > 2) return read_title(words);
    if (tests_.empty() || words.size() < 2) return;
    if (words[0] == "Datatype:") {
      next_table().datatype = excerpt(words[1].substr(0, words[1].find('.')));
    } else if (words[0] == "Size" || (words[0] == "Avg" && words[1].ends_with("(us)")) ||
               words[0] == "Overall(us)") {
      OsuTest& test = next_table();
      test.has_size = words[0] == "Size";
      test.columns = column_names(words.subspan(test.has_size ? 1 : 0));
    } else if (words[0] == "Send" && words[1] == "Buffer") {
      std::string sides;
      for (const std::string_view word : words) {
        if (word.size() == 3 && word[0] == '(' && sides.size() < 2) sides += word[1];
      }
      tests_.back().buffers = sides;
    } else if (const auto pairs = to_integer(word_after(words, "pairs:"))) {
      if (*pairs > 0 && *pairs <= most_imported_ranks / 2)
        tests_.back().pairs = static_cast<int>(*pairs);
    }
  }

  void read_startup(LogWords words) {
    const auto rank = to_integer(words[0]);
    if (!rank || !to_integer(words[1])) return;
    if (*rank == 0) hosts_.clear();
    if (std::cmp_equal(*rank, hosts_.size())) hosts_.push_back(excerpt(words[2]));
  }

  bool read_row(LogWords words, OsuTest& test) {
    if (test.columns.empty() || !to_printed(words[0])) return false;
    OsuTest::Row row;
    bool whole = words.size() == test.columns.size() + (test.has_size ? 1 : 0);
    if (whole && test.has_size) {
      const std::int64_t size = to_integer(words[0]).value_or(-1);
      whole = size >= 0 && size <= most_imported_bytes;
      row.size = size;
    }
    for (std::size_t i = 0; whole && i < test.columns.size(); ++i) {
      const std::string_view word = words.last(test.columns.size())[i];
      const bool validation = test.columns[i] == "validation";
      if (validation) row.valid = word == "Pass";
      const auto cell = validation ? Printed() : to_printed(word);
      whole = validation ? word == "Pass" || word == "Fail" : cell.has_value();
      // OSU prints the same decimals in every row, so fewer show a line that was cut off.
      if (cell && !test.rows.empty() && test.rows[0].cells[i].slack > 0)
        whole = whole && cell->slack <= test.rows[0].cells[i].slack;
      row.cells.push_back(cell.value_or(Printed()));
    }
    if (whole) {
      test.rows.push_back(std::move(row));
    } else if (words.size() == 1 || is_digit(words[1][0])) {
      test.damaged_lines.push_back(lines_.line());
    }
    return whole;
  }

  /// OSU has no footer, so only the launcher's or the library's last words show an early end.
  void read_other(OsuTest& test) {
    if (!test.failure.empty()) return;
    const std::string text = lower(lines_.whole());
    for (const char* sign :
         {"mpi_abort", "bad termination", "exited on signal", "srun: error", "segmentation fault",
          "cancelled at", "validation error", "fatal error", "an error occurred in mpi"}) {
      if (text.find(sign) != std::string::npos) test.failure = excerpt(trim(lines_.whole()));
    }
  }

  LogLines lines_;
  std::vector<OsuTest> tests_;
  std::vector<std::string> hosts_;
};

}  // namespace

std::vector<OsuTest> parse_osu_log(LineReader& lines) { return Parser(lines).run(); }

}  // namespace moebench
