#include <algorithm>
#include <utility>

#include "tools/import/logs/nccl/debug.hpp"
#include "tools/import/logs/nccl/open_tests.hpp"

namespace moebench {
namespace {

constexpr auto nowhere = std::string_view::npos;
constexpr std::size_t longest_text = 160;
constexpr auto nccl_failures =
    std::to_array<std::string_view>({" failure ", "Test timeout", " NCCL WARN ", "error:"});

/// Forks run one placement under the header of both. Other output tears only some rows.
void settle_placement(NcclTest& test) {
  const auto is_half = [](const NcclRow& row) { return row.halves_read == 1; };
  if (test.rows.size() >= (test.finished ? 1U : 2U) && test.damaged_lines.empty() &&
      std::ranges::all_of(test.rows, is_half))
    test.layout.halves = 1;
}

class NcclParser {
 public:
  explicit NcclParser(Log& log) : log_(log), open_(log) {}

  void run() {
    while (log_.next()) {
      debug_.read(log_.whole());
      if (!read_numbers() && !read_heading()) read_other();
    }
    std::vector<NcclTest> tests = open_.take();
    if (!tests.empty()) debug_.store(log_.imported);
    for (NcclTest& test : tests) {
      settle_placement(test);
      add_nccl_test(test, log_);
    }
  }

 private:
  NcclTest& enter(NcclPart part) {
    NcclTest& test = open_.enter(part);
    if (test.line == log_.line()) test.echoed = echoed_;
    return test;
  }

  bool read_heading() {
    const LogWords words = log_.words();
    const std::string_view text = log_.from(0);
    if (text.starts_with("moebench backend=")) {
      read_origin(words.subspan(1), enter(NcclPart::origin));
    } else if (text.starts_with("nccl-tests version ")) {
      read_version(words, enter(NcclPart::version));
    } else if (text.starts_with("Collective test starting: ")) {
      enter(NcclPart::program).program = excerpt(words[3]);
    } else if (words[0] == "nThread" && words.size() > 1 && to_integer(words[1])) {
      const auto replays = to_integer(word_after(words, "graph:"));
      Texts& axes = enter(NcclPart::settings).axes;
      if (!axes.contains("backend")) axes[keys::graph] = replays.value_or(0) > 0 ? "1" : "0";
    } else if (auto layout = layout_of_header(words)) {
      layout->in_place = std::exchange(in_place_only_, false) && layout->halves == 1;
      enter(NcclPart::header).layout = *layout;
    } else if (words.size() < 16 && words.back() == "in-place") {
      in_place_only_ = text.find("out-of-place") == nowhere;
    } else {
      return read_footer(words, text) || read_device(words);
    }
    return true;
  }

  bool read_footer(LogWords words, std::string_view text) {
    const bool check = text.starts_with("Out of bounds values");
    if (!check && !text.starts_with("Avg bus bandwidth")) return false;
    const auto colon = std::ranges::find_if(words, [](auto word) { return word.ends_with(':'); });
    // A sentence about the footer has no figure, and nor has a footer that was cut off.
    if (words.end() - colon < 2) return true;
    NcclTest* test = open_.close(check ? NcclPart::check : NcclPart::mean);
    if (test == nullptr) return true;
    if (check && test->out_of_bounds.value_or(0) == 0) test->out_of_bounds = to_integer(colon[1]);
    if (!check && test->copies == 1) test->average_busbw = to_finite(colon[1]);
    // The log's next test may run with other settings.
    std::exchange(debug_, {}).store(log_.imported);
    return true;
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
    test.environment[keys::nccl_tests] = excerpt(words[2]);
    constexpr std::string_view key = "nccl-library=";
    if (!words.back().starts_with(key)) return;
    test.environment[keys::nccl] =
        nccl_version_of(to_integer(words.back().substr(key.size())).value_or(0));
  }

  /// "Rank 3 Group 0 Pid 41 on host device 3 [0x13] name". It can be an excerpt's first line, and
  /// then still has its prefix.
  bool read_device(LogWords words) {
    const std::string_view host = word_after(words, "on");
    const auto rank = to_integer(word_after(words, "Rank"));
    if (!rank || *rank < 0 || *rank >= most_imported_ranks || host.empty() || host.size() > 255)
      return false;
    // A log that was cut off can end within the host's name.
    if (host.data() == words.back().data()) return true;
    if (word_after(words, "Pid").empty() && word_after(words, host) != "device") return false;
    NcclTest* test = *rank == 0 ? nullptr : open_.within(NcclPart::devices);
    if (test == nullptr) test = &enter(NcclPart::devices);
    test->devices.push_back({static_cast<int>(*rank),
                             to_integer(word_after(words, "Group")).value_or(0),
                             std::string(host)});
    const auto bus = std::find_if(std::ranges::find(words, "on"), words.end(),
                                  [](std::string_view word) { return word.ends_with(']'); });
    const std::string name = excerpt(log_.from(bus - words.begin() + 1));
    // It can also end within the GPU's name, which is then the start of the one before.
    if (last_gpu_.starts_with(name)) return true;
    last_gpu_ = name;
    log_.imported.environment[keys::device].insert(name);
    return true;
  }

  /// Without what sticks to the parts of a row: MPICH's label of the next write, and NCCL's
  /// messages, which start with "host:pid:thread [gpu]".
  LogWords without_noise(LogWords words, const NcclTest& test) {
    const std::string_view label = log_.prefix();
    kept_.clear();
    for (std::size_t i = 0; i < words.size(); ++i) {
      std::string_view word = words[i];
      if (label.starts_with('[') && word.ends_with(label)) word.remove_suffix(label.size());
      const std::size_t colon = word.find(':');
      if (colon != nowhere && i + 1 < words.size() && words[i + 1][0] == '[') {
        for (const NcclDevice& device : test.devices) {
          const auto host = std::string_view(device.host).substr(0, device.host.find('.'));
          if (!word.substr(0, colon).ends_with(host)) continue;
          if (colon > host.size()) kept_.push_back(word.substr(0, colon - host.size()));
          return kept_;
        }
      }
      if (!word.empty()) kept_.push_back(word);
    }
    return kept_;
  }

  /// A whole row needs no header, and shows where its own line's prefix ends.
  NcclTest* find_table() {
    for (std::size_t at = 0; at < log_.words().size(); ++at) {
      const LogWords words = log_.words().subspan(at);
      const auto layout = layout_of_row(words);
      const auto row = layout ? start_row(words, *layout) : std::nullopt;
      if (!layout || !row) continue;
      log_.start_at(at);
      NcclTest* test = open_.for_row();
      if (test != nullptr && (test->layout.has_redop.has_value() || !restarts(*test, *row)))
        return test;
      test = &enter(NcclPart::header);
      test->layout = *layout;
      return test;
    }
    return nullptr;
  }

  /// Only the sizes show where one table without a header ends and the next begins.
  static bool restarts(const NcclTest& test, const NcclRow& row) {
    if (test.rows.empty()) return false;
    const NcclRow& last = test.rows.back();
    return row.size_bytes < last.size_bytes && row.type == last.type && row.redop == last.redop &&
           row.root == last.root;
  }

  /// False if the line may hold something else too.
  bool read_numbers() {
    if (log_.had_hash()) return false;
    NcclTest* test = open_.within(NcclPart::header);
    if (test == nullptr || !test->layout.has_redop.has_value() || !starts_like_row(log_.words())) {
      if (NcclTest* found = find_table()) test = found;
    }
    if (test == nullptr || !is_digit(log_.words()[0][0])) return false;
    const LogWords words = without_noise(log_.words(), *test);
    if (auto row = start_row(words, test->layout)) {
      log_.use();
      row->line = log_.line();
      // nccl-tests leaves the first half blank if it ran only in place.
      if (row->halves_read == 1 && log_.whole().find(std::string(30, ' ')) != nowhere)
        test->layout.in_place = true;
      test->rows.push_back(std::move(*row));
      return test->whole(test->rows.back());
    }
    if (!test->rows.empty() && resume_row(test->rows.back(), words, test->layout)) {
      log_.use();
      return true;
    }
    const auto is_number = [](std::string_view word) { return to_printed(word).has_value(); };
    if (std::ranges::count_if(words, is_number) < 2) return false;
    log_.use();
    test->damaged_lines.push_back(log_.line());
    return false;
  }

  void read_other() {
    const std::string_view text = log_.whole();
    if (text.find(" NCCL INFO ") != nowhere) return log_.use();
    if (log_.from(0).starts_with("Collective test")) return;
    for (const std::string_view word : log_.words()) {
      if (word.find("_perf") == nowhere) continue;
      const Operation* named = operation_within(word.substr(word.rfind('/') + 1));
      if (named != nullptr) echoed_ = named;
    }
    NcclTest* test = open_.latest();
    if (test != nullptr && test->failure.empty() && contains_any(text, nccl_failures))
      test->failure = one_line(trim(text).substr(0, longest_text));
  }

  Log& log_;
  OpenNcclTests open_;
  NcclDebug debug_;
  std::string last_gpu_;
  const Operation* echoed_ = nullptr;
  bool in_place_only_ = false;
  std::vector<std::string_view> kept_;
};

}  // namespace

std::string nccl_version_of(std::int64_t code) {
  // The minor version got its second digit in 2.9.
  const int major = code < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", code / major, code % major / 100, code % 100);
}

LogFormat nccl_tests_format() {
  return {"nccl-tests",
          {"moebench backend=", "nccl-tests version", "Collective test", "nThread ",
           "size count type", "bytes N type", "Out of bounds values", "Avg bus bandwidth"},
          [](Log& log) { NcclParser(log).run(); },
          {" sum -1 ", " none -1 ", " float sum ", " float none "}};
}

}  // namespace moebench
