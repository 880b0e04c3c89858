#include "tools/import/nccl_log.hpp"

#include <algorithm>
#include <map>

namespace moebench {
namespace {

constexpr auto nowhere = std::string_view::npos;
constexpr std::size_t longest_text = 160;

/// The parts of a test, in the order of its log. One that comes again starts the next test.
enum class Stage { origin, version, program, settings, devices, table, footer };

class Parser {
 public:
  explicit Parser(LineReader& lines) : lines_(lines) {}

  std::vector<NcclTest> run() {
    while (lines_.next()) {
      const LogWords words = lines_.words();
      if (words[0] == "#") {
        read_comment(words.subspan(1));
      } else if (!is_digit(words[0][0]) || !read_numbers(words)) {
        read_other();
      }
    }
    return std::move(tests_);
  }

 private:
  struct Open {
    std::size_t index = 0;
    Stage stage = Stage::origin;
  };

  /// Tasks that each believe to be rank 0 write a test each, line by line into one file.
  Open* open() {
    const auto found = open_.find(lines_.task());
    return found == open_.end() ? nullptr : &found->second;
  }

  NcclTest& enter(Stage stage, bool repeats = false) {
    Open* current = open();
    if (current == nullptr || stage < current->stage || (stage == current->stage && !repeats)) {
      current = &(open_[std::string(lines_.task())] = {tests_.size()});
      tests_.push_back({.line = lines_.line(), .echoed = echoed_});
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
      if (!axes.contains("backend")) axes["graph"] = replays.value_or(0) > 0 ? "1" : "0";
    } else if (words[0] == "Rank" && !word_after(words, "Pid").empty()) {
      read_device(words);
    } else if (const auto layout = NcclLayout::of(words)) {
      enter(Stage::table).layout = layout;
    } else if (const Open* current = open()) {
      read_remark(words, tests_[current->index]);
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
    test.environment["nccl_tests"] = excerpt(word_after(words, "version"));
    constexpr std::string_view key = "nccl-library=";
    if (!words.back().starts_with(key)) return;
    const std::int64_t code = to_integer(words.back().substr(key.size())).value_or(0);
    test.environment["nccl"] = fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
  }

  void read_device(LogWords words) {
    const std::string_view host = word_after(words, "on");
    // A log that was cut off can end within the name.
    if (host.empty() || host.size() > 255 || host.data() == words.back().data()) return;
    NcclTest& test = enter(Stage::devices, words[1] != "0");
    test.devices.push_back({to_integer(word_after(words, "Group")).value_or(0), std::string(host)});
    const auto bus = std::find_if(words.begin(), words.end(),
                                  [](std::string_view word) { return word.ends_with(']'); });
    if (test.devices.size() == 1 && bus != words.end())
      test.environment["device"] = excerpt(lines_.from(bus - words.begin() + 2));
  }

  void read_remark(LogWords words, NcclTest& test) {
    if (words[0] == "Out" && words[1] == "of") {
      test.out_of_bounds = to_integer(word_after(words, ":"));
    } else if (words[0] == "Avg" && words[1] == "bus") {
      test.average_busbw = to_finite(word_after(words, ":")).value_or(no_value);
    }
    if (test.finished()) open()->stage = Stage::footer;
  }

  /// NCCL's messages start with "host:pid:thread [gpu]", and stick to the part of a row before.
  LogWords without_debug(LogWords words, const NcclTest& test) {
    for (std::size_t i = 0; i + 1 < words.size(); ++i) {
      if (words[i + 1][0] != '[') continue;
      const std::string_view before = words[i].substr(0, words[i].find(':'));
      for (const NcclTest::Device& device : test.devices) {
        const auto host = std::string_view(device.host).substr(0, device.host.find('.'));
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
    const NcclLayout layout = test.layout.value_or(NcclLayout());
    words = without_debug(words, test);
    if (auto row = NcclRow::start(words, layout)) {
      row->line = lines_.line();
      test.rows.push_back(std::move(*row));
      return test.rows.back().whole();
    }
    if (!test.rows.empty() && test.rows.back().resume(words, layout)) return true;
    const auto is_number = [](std::string_view word) { return to_printed(word).has_value(); };
    if (std::count_if(words.begin(), words.end(), is_number) >= 2)
      test.damaged_lines.push_back(lines_.line());
    return false;
  }

  void read_other() {
    const std::string_view text = lines_.whole();
    if (text.find(" NCCL INFO ") != nowhere) return;
    for (const std::string_view word : lines_.words()) {
      if (word.find("_perf") == nowhere) continue;
      const Operation* named = operation_within(word.substr(word.rfind('/') + 1));
      if (named != nullptr) echoed_ = named;
    }
    if (tests_.empty() || !tests_.back().failure.empty()) return;
    for (const std::string_view sign : {" failure ", "Test timeout", " NCCL WARN ", "error:"}) {
      if (text.find(sign) != nowhere)
        tests_.back().failure = one_line(trim(text).substr(0, longest_text));
    }
  }

  LogLines lines_;
  std::vector<NcclTest> tests_;
  std::map<std::string, Open, std::less<>> open_;
  const Operation* echoed_ = nullptr;
  std::vector<std::string_view> kept_;
};

}  // namespace

std::vector<NcclTest> parse_nccl_log(LineReader& lines) { return Parser(lines).run(); }

}  // namespace moebench
