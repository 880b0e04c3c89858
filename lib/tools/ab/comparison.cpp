#include "tools/ab/comparison.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "text/line_reader.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;
using Variables = decltype(Process::environment);

/// Without the boxes of advice that mpirun prints after the program's own last words.
std::vector<std::string> last_lines(std::string_view text) {
  constexpr std::size_t looked_at = 8192;
  std::vector<std::string> lines;
  std::vector<std::string> boxed;
  bool in_box = false;
  for (const std::string& line :
       split(without_colour(text.substr(text.size() - std::min(text.size(), looked_at))), '\n')) {
    if (line == std::string(74, '-')) {
      in_box = !in_box;
    } else if (!trim(line).empty()) {
      (in_box ? boxed : lines).emplace_back(trim(one_line(line)));
    }
  }
  return lines.empty() ? boxed : lines;
}

std::string end_of_output(const ProcessResult& result) {
  constexpr std::size_t most_lines = 4;
  constexpr std::size_t longest = 300;
  std::string ends;
  for (const std::string* text : {&result.out, &result.err}) {
    const std::vector<std::string> lines = last_lines(*text);
    if (lines.empty()) continue;
    const std::string end = join(std::span(lines).last(std::min(lines.size(), most_lines)), " / ");
    std::size_t from = end.size() - std::min(end.size(), longest);
    // Not from within a UTF-8 character.
    while (from < end.size() && (static_cast<unsigned char>(end[from]) & 0xc0U) == 0x80) ++from;
    ends += (ends.empty() ? ": " : " / ") + std::string(from > 0 ? "..." : "") + end.substr(from);
  }
  return ends;
}

/// Different kernels get different files, all inside the folder.
std::string profile_name(const std::string& kernel) {
  std::string name;
  for (const unsigned char c : kernel) {
    const bool plain = std::isalnum(c) != 0 || c == '_' || c == '-' || (c == '.' && !name.empty());
    name += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", unsigned{c});
  }
  return name + ".profile";
}

class KernelRunner {
 public:
  KernelRunner(const AbSetup& setup, const std::string& kernel)
      : setup_(setup), comparison_{kernel} {}

  KernelComparison run() {
    Variables steady_base{{warm_variable, std::to_string(setup_.steady_ms)}};
    Variables steady_candidate = steady_base;
    if (!setup_.profile_folder.empty()) {
      const fs::path profile = setup_.profile_folder / profile_name(comparison_.kernel);
      if (!record(profile)) return comparison_;
      steady_candidate[setup_.profile_variable] = profile;
    }
    if (!run_rounds(comparison_.cold, "", {})) return comparison_;
    if (setup_.steady_ms > 0 &&
        !run_rounds(comparison_.steady, "steady ", {steady_base, steady_candidate})) {
      return comparison_;
    }
    if (checksums_[0].size() > 1 || checksums_[0] != checksums_[1]) {
      comparison_.outcome = KernelComparison::Outcome::mismatch;
      comparison_.note = fmt::format("the base's checksum is {}, the candidate's {}",
                                     checksums_of(0), checksums_of(1));
    }
    return comparison_;
  }

 private:
  struct Timing {
    double ms = no_value;
    std::string err;
  };

  bool record(const fs::path& profile) {
    std::error_code absent;
    // The program would replay one that an earlier build left.
    fs::remove(profile, absent);
    if (!run_side(1, "recording ", {{setup_.profile_variable, profile}})) return false;
    if (!fs::exists(profile, absent)) {
      comparison_.note = fmt::format("the candidate recorded no {}; check that it reads ${}",
                                     profile.string(), setup_.profile_variable);
    }
    return true;
  }

  bool run_rounds(BestTimes& best, const char* phase, const std::array<Variables, 2>& variables) {
    for (std::size_t turn = 0; turn < 2 * setup_.rounds; ++turn) {
      const std::size_t side = turn % 2;
      const std::optional<Timing> timing = run_side(side, phase, variables[side]);
      if (!timing) return false;
      if (timing->ms >= best.ms[side]) continue;
      best.ms[side] = timing->ms;
      if (&best != &comparison_.cold) continue;
      comparison_.captured[side].clear();
      for (const CaptureRule& rule : setup_.captures)
        comparison_.captured[side].push_back(rule.find_in(timing->err));
    }
    return true;
  }

  std::optional<Timing> run_side(std::size_t side, const char* phase, const Variables& variables) {
    constexpr std::size_t most_checksums = 4;
    Process process = setup_.sides[side];
    process.words.push_back(comparison_.kernel);
    for (const auto& [name, value] : variables) process.environment[name] = value;
    double ms = -1;
    process.on_line = [&](std::string_view text) {
      const std::optional<KernelLine> line = parse_kernel_line(text);
      if (!line || line->name != comparison_.kernel) return;
      // Where every rank prints the line, the slowest counts.
      ms = std::max(ms, line->best_ms);
      if (checksums_[side].size() < most_checksums) checksums_[side].insert(line->checksum);
    };
    ProcessResult result = run_process(process);
    for (const Mark& mark : all_marks) {
      if (result.err.find(mark.label) != std::string::npos) comparison_.marks.insert(&mark);
    }
    if (result.succeeded() && ms >= 0) return Timing{ms, std::move(result.err)};
    comparison_.outcome = result.ending == ProcessResult::Ending::interrupted
                              ? KernelComparison::Outcome::interrupted
                              : KernelComparison::Outcome::error;
    const std::string why =
        result.succeeded() ? fmt::format("printed no line '| {} MS CHECKSUM'", comparison_.kernel)
                           : result.describe();
    comparison_.note =
        fmt::format("{}{}: {}{}", phase, side_names[side], why, end_of_output(result));
    return std::nullopt;
  }

  std::string checksums_of(std::size_t side) const {
    std::vector<std::string> all;
    for (const std::string& checksum : checksums_[side]) all.push_back(excerpt(checksum));
    return join(all, " or ");
  }

  const AbSetup& setup_;
  KernelComparison comparison_;
  std::array<std::set<std::string>, 2> checksums_;
};

}  // namespace

KernelComparison compare_kernel(const AbSetup& setup, const std::string& kernel) {
  return KernelRunner(setup, kernel).run();
}

std::vector<std::string> list_kernels(const AbSetup& setup) {
  Process process = setup.sides[0];
  process.words.emplace_back("--list");
  const ProcessResult result = run_process(process);
  if (result.ending == ProcessResult::Ending::interrupted) return {};
  std::string text = without_colour(result.out);
  if (text.starts_with("\ufeff")) text.erase(0, 3);
  const bool one_row = trim(text).find('\n') == std::string_view::npos;
  std::vector<std::string> kernels;
  std::set<std::string> seen;
  for (const std::string& line : split(one_row ? one_line(text) : text, one_row ? ' ' : '\n')) {
    const std::string name(trim(line));
    if (!name.empty() && !name.starts_with('#') && seen.insert(name).second)
      kernels.push_back(name);
  }
  if (!result.succeeded() || kernels.empty()) {
    throw InputError("the base gave no kernels for --list ({}{}); name the kernels to compare",
                     result.describe(), end_of_output(result));
  }
  return kernels;
}

}  // namespace moebench
