#include "tools/import/logs/nccl/test.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "tools/import/logs/nccl/debug.hpp"

namespace moebench {
namespace {

constexpr auto nowhere = std::string_view::npos;
constexpr std::size_t longest_text = 160;
constexpr auto nccl_failures =
    std::to_array<std::string_view>({" failure ", "Test timeout", " NCCL WARN ", "error:"});

/// The last word of a part, without the message that may stick to it, as in "-1NCCL version".
std::string_view without_message(std::string_view word) {
  if (word.starts_with("N/A")) return word.substr(0, 3);
  std::size_t end = std::min(word.find_first_not_of("0123456789.", 1), word.size());
  if (word.substr(end).starts_with("e+") || word.substr(end).starts_with("e-"))
    end = std::min(word.find_first_not_of("0123456789", end + 2), word.size());
  return word.substr(0, end);
}

std::optional<std::uint64_t> to_size(std::string_view word) {
  const auto value = is_digit(word[0]) ? to_integer(word) : std::nullopt;
  if (!value || *value > most_imported_bytes) return std::nullopt;
  return *value;
}

bool is_name(std::string_view word) {
  return word.size() <= 16 && !is_digit(word[0]) &&
         std::ranges::all_of(word, [](unsigned char c) { return std::isalnum(c) != 0; });
}

/// Nothing if the words, which follow the "#", are no header.
std::optional<NcclLayout> to_layout(LogWords words) {
  if (words.size() < 11 || words[0] != "size" || words[1] != "count" || words[2] != "type")
    return std::nullopt;
  const auto first = std::find(words.begin(), words.end(), "algbw");
  if (words.end() - first < 7) return std::nullopt;
  const auto second = std::find(first + 4, words.end(), "algbw");
  if (second == words.end()) return std::nullopt;
  return NcclLayout{.has_redop = words[3] == "redop",
                    .has_root = std::find(words.begin(), first, "root") != first,
                    .counts_wrong = first[2] != "error",
                    .cpu_time = first[-1] == "cputime",
                    .half_columns = static_cast<std::size_t>(second - first)};
}

/// nccl-tests writes a row in three parts, and other output can come between them. This takes the
/// halves that the words start with, and is false if there are none.
bool resume_row(NcclRow& row, LogWords words, const NcclLayout& layout) {
  const std::size_t before = row.halves_read;
  for (; !row.whole() && words.size() >= layout.half_columns;
       words = words.subspan(layout.half_columns)) {
    const std::string_view last = without_message(words[layout.half_columns - 1]);
    const std::string_view check = layout.half_columns == 4 ? last : words[3];
    const auto time = to_printed(words[0]);
    const auto algbw = to_printed(words[1]);
    const auto busbw = to_printed(words[2]);
    const auto wrong = check == "N/A" ? Printed() : to_printed(check);
    if (!time || !algbw || !busbw || !wrong) break;
    row.halves.at(row.halves_read++) = {*time, *algbw, *busbw, wrong->value};
    if (last != words[layout.half_columns - 1]) break;
  }
  return row.halves_read > before;
}

std::optional<NcclRow> start_row(LogWords words, const NcclLayout& layout) {
  if (words.size() < 3) return std::nullopt;
  const auto size = to_size(words[0]);
  const auto count = size ? to_size(words[1]) : std::nullopt;
  if (!size || !count || !is_name(words[2])) return std::nullopt;
  NcclRow row{.size_bytes = *size, .count = *count, .type = std::string(words[2])};
  words = words.subspan(3);
  // Some programs leave the reduction blank.
  if (!words.empty() && is_name(words[0])) {
    if (words[0] != "none") row.redop = words[0];
    words = words.subspan(1);
  }
  if (layout.has_root) {
    const auto root = words.empty() ? std::nullopt : to_integer(without_message(words[0]));
    if (!root || *root < -1 || *root > most_imported_ranks) return std::nullopt;
    row.root = static_cast<int>(*root);
    if (without_message(words[0]) != words[0]) return row;
    words = words.subspan(1);
  }
  resume_row(row, words, layout);
  return row;
}

/// The parts of a test, in the order of its log. One that comes again starts the next test.
enum class Stage { origin, version, program, settings, devices, table, footer };

class NcclParser {
 public:
  explicit NcclParser(Log& log) : log_(log) {}

  std::vector<NcclTest> run() {
    while (log_.next()) {
      const LogWords words = log_.words();
      debug_.read(log_.whole());
      if (words[0] == "#") {
        read_comment(words.subspan(1));
      } else if (!is_digit(words[0][0]) || !read_numbers(words)) {
        read_other();
      }
    }
    if (!tests_.empty()) debug_.store(log_.imported);
    return std::move(tests_);
  }

 private:
  struct Open {
    std::size_t index = 0;
    Stage stage = Stage::origin;
  };

  /// Tasks that each believe to be rank 0 write a test each, line by line into one file.
  Open* open() {
    const auto found = open_.find(log_.task());
    return found == open_.end() ? nullptr : &found->second;
  }

  NcclTest& enter(Stage stage, bool repeats = false) {
    Open* current = open();
    if (current == nullptr || stage < current->stage || (stage == current->stage && !repeats)) {
      current = &(open_[std::string(log_.task())] = {tests_.size()});
      tests_.push_back({.line = log_.line(), .echoed = echoed_});
    }
    current->stage = stage;
    return tests_[current->index];
  }

  void read_comment(LogWords words) {
    if (words.size() < 2) return;
    if (words[0] == "moebench" && words[1].starts_with("backend=")) {
      read_origin(words.subspan(1), enter(Stage::origin));
    } else if (words[0] == "nccl-tests" && words[1] == "version") {
      read_version(words, enter(Stage::version));
    } else if (words[0] == "Collective" && !word_after(words, "starting:").empty()) {
      enter(Stage::program).program = excerpt(word_after(words, "starting:"));
    } else if (words[0] == "nThread") {
      const auto replays = to_integer(word_after(words, "graph:"));
      Texts& axes = enter(Stage::settings).axes;
      if (!axes.contains("backend")) axes[keys::graph] = replays.value_or(0) > 0 ? "1" : "0";
    } else if (words[0] == "Rank" && !word_after(words, "Pid").empty()) {
      read_device(words);
    } else if (const auto layout = to_layout(words)) {
      enter(Stage::table).layout = *layout;
    } else if (Open* current = open()) {
      NcclTest& test = tests_[current->index];
      if (words[0] == "Out" && words[1] == "of")
        test.out_of_bounds = to_integer(word_after(words, ":"));
      if (words[0] == "Avg" && words[1] == "bus")
        test.average_busbw = to_finite(word_after(words, ":")).value_or(no_value);
      if (!test.finished()) return;
      current->stage = Stage::footer;
      // The log's next test may run with other settings.
      std::exchange(debug_, {}).store(log_.imported);
    }
  }

  /// `moebench coll --format nccl-tests` adds what the layout has no place for.
  static void read_origin(LogWords words, NcclTest& test) {
    for (const std::string_view word : words.first(std::min<std::size_t>(words.size(), 32))) {
      const std::size_t equals = word.find('=');
      if (equals != nowhere && equals > 0)
        test.axes[excerpt(word.substr(0, equals))] = excerpt(word.substr(equals + 1));
    }
  }

  static void read_version(LogWords words, NcclTest& test) {
    test.environment[keys::nccl_tests] = excerpt(word_after(words, "version"));
    constexpr std::string_view key = "nccl-library=";
    if (!words.back().starts_with(key)) return;
    const std::int64_t code = to_integer(words.back().substr(key.size())).value_or(0);
    test.environment[keys::nccl] =
        fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
  }

  void read_device(LogWords words) {
    const std::string_view host = word_after(words, "on");
    // A log that was cut off can end within the name.
    if (host.empty() || host.size() > 255 || host.data() == words.back().data()) return;
    NcclTest& test = enter(Stage::devices, words[1] != "0");
    test.devices.emplace_back(to_integer(word_after(words, "Group")).value_or(0), host);
    const auto bus =
        std::ranges::find_if(words, [](std::string_view word) { return word.ends_with(']'); });
    if (bus == words.end()) return;
    const std::string name = excerpt(log_.from(bus - words.begin() + 2));
    // It can also end within the GPU's name, which is then the start of the one before.
    if (last_gpu_.starts_with(name)) return;
    last_gpu_ = name;
    log_.imported.environment[keys::device].insert(name);
  }

  /// NCCL's messages start with "host:pid:thread [gpu]", and stick to the part of a row before.
  LogWords without_debug(LogWords words, const NcclTest& test) {
    for (std::size_t i = 0; i + 1 < words.size(); ++i) {
      if (words[i + 1][0] != '[') continue;
      const std::string_view before = words[i].substr(0, words[i].find(':'));
      for (const auto& [group, name] : test.devices) {
        const auto host = std::string_view(name).substr(0, name.find('.'));
        if (before.size() == words[i].size() || !before.ends_with(host)) continue;
        kept_.assign(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(i));
        if (before != host) kept_.push_back(before.substr(0, before.size() - host.size()));
        return kept_;
      }
      break;
    }
    return words;
  }

  bool read_numbers(LogWords words) {
    const Open* current = open();
    if (current == nullptr || current->stage != Stage::table) return false;
    NcclTest& test = tests_[current->index];
    words = without_debug(words, test);
    if (auto row = start_row(words, test.layout)) {
      row->line = log_.line();
      test.rows.push_back(std::move(*row));
      return test.rows.back().whole();
    }
    if (!test.rows.empty() && resume_row(test.rows.back(), words, test.layout)) return true;
    const auto is_number = [](std::string_view word) { return to_printed(word).has_value(); };
    if (std::ranges::count_if(words, is_number) >= 2) test.damaged_lines.push_back(log_.line());
    return false;
  }

  void read_other() {
    const std::string_view text = log_.whole();
    if (text.find(" NCCL INFO ") != nowhere) return;
    for (const std::string_view word : log_.words()) {
      if (word.find("_perf") == nowhere) continue;
      const Operation* named = operation_within(word.substr(word.rfind('/') + 1));
      if (named != nullptr) echoed_ = named;
    }
    if (!tests_.empty() && tests_.back().failure.empty() && contains_any(text, nccl_failures))
      tests_.back().failure = one_line(trim(text).substr(0, longest_text));
  }

  Log& log_;
  std::vector<NcclTest> tests_;
  std::map<std::string, Open, std::less<>> open_;
  NcclDebug debug_;
  std::string last_gpu_;
  const Operation* echoed_ = nullptr;
  std::vector<std::string_view> kept_;
};

}  // namespace

std::vector<NcclTest> parse_nccl_log(Log& log) { return NcclParser(log).run(); }

}  // namespace moebench
