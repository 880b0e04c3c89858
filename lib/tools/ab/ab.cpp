#include "tools/ab/ab.hpp"

#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/files.hpp"
#include "base/strings.hpp"
#include "text/table.hpp"
#include "tools/ab/comparison.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench {
namespace {

Marks marks_of(std::span<const KernelComparison> comparisons) {
  Marks marks;
  for (const KernelComparison& one : comparisons) marks.insert(one.marks.begin(), one.marks.end());
  return marks;
}

using Outcome = KernelComparison::Outcome;

std::vector<Cell> columns_of(const AbSetup& setup) {
  std::vector<Cell> columns{"kernel",
                            "base ms",
                            "candidate ms",
                            "candidate/base",
                            "steady base ms",
                            "steady candidate ms",
                            "steady candidate/base"};
  for (const CaptureRule& rule : setup.captures) {
    for (const char* side : side_names) columns.emplace_back(fmt::format("{} {}", side, rule.name));
  }
  columns.emplace_back("sum ok");
  return columns;
}

/// All but `sum ok`.
std::vector<Cell> cells_of(const AbSetup& setup, const KernelComparison& comparison,
                           int ratio_decimals) {
  const bool failed = comparison.outcome == Outcome::error;
  std::vector<Cell> cells{comparison.kernel};
  for (const BestTimes& times :
       {failed ? BestTimes() : comparison.cold, failed ? BestTimes() : comparison.steady}) {
    cells.insert(cells.end(), {fixed(times.ms[0], 6, "nan"), fixed(times.ms[1], 6, "nan"),
                               fixed(times.ratio(), ratio_decimals, "nan")});
  }
  for (std::size_t i = 0; i < setup.captures.size(); ++i) {
    for (const auto& values : comparison.captured)
      cells.emplace_back(failed || values[i].empty() ? "nan" : values[i]);
  }
  return cells;
}

std::string markdown_of(const std::vector<Cell>& cells) {
  std::string line = "|";
  for (const Cell& cell : cells) line += fmt::format(" {} |", escape_markdown(cell.text));
  return line;
}

std::vector<double> ratios_of(std::span<const KernelComparison> comparisons,
                              BestTimes KernelComparison::* phase) {
  std::vector<double> ratios;
  for (const KernelComparison& comparison : comparisons) {
    const double ratio = (comparison.*phase).ratio();
    if (comparison.outcome == Outcome::agreed && std::isfinite(ratio)) ratios.push_back(ratio);
  }
  return ratios;
}

// The Markdown comes in three parts, so that a row can be shown as soon as it is known.
std::string ab_header(const AbSetup& setup) {
  const std::vector<Cell> columns = columns_of(setup);
  std::string rule = "|---|";
  for (std::size_t i = 2; i < columns.size(); ++i) rule += "--:|";
  return fmt::format("{}\n{}---|\n", markdown_of(columns), rule);
}

std::string ab_row(const AbSetup& setup, const KernelComparison& comparison) {
  std::vector<Cell> cells = cells_of(setup, comparison, 3);
  if (comparison.outcome != Outcome::error)
    return markdown_of(cells) +
           (comparison.outcome == Outcome::agreed ? " yes |\n" : " **NO** |\n");
  std::fill(cells.begin() + 1, cells.end(), Cell());
  cells[1] = "ERROR";
  cells.emplace_back(comparison.note);
  return markdown_of(cells) + '\n';
}

/// The geometric means, then the notes.
std::string ab_footer(const AbSetup& setup, std::span<const KernelComparison> comparisons) {
  utsname system{};
  uname(&system);
  std::string text;
  const auto add_mean = [&](const char* name, BestTimes KernelComparison::* phase) {
    const std::vector<double> ratios = ratios_of(comparisons, phase);
    text += fmt::format("\nGeometric mean of {}: {} ({}, {})\n", name,
                        fixed(geometric_mean(ratios), 3, "nan").text,
                        counted(ratios.size(), "kernel"), system.machine);
  };
  add_mean("candidate/base", &KernelComparison::cold);
  if (setup.steady_ms > 0) add_mean("steady candidate/base", &KernelComparison::steady);
  std::string notes;
  const auto add_note = [&](const std::string& subject, const std::string& note) {
    notes += fmt::format("- {}: {}\n", escape_markdown(subject), escape_markdown(note));
  };
  for (const Mark* mark : marks_of(comparisons))
    add_note(mark->label,
             fmt::format("a program ran on {}, so its times are not speeds", mark->device));
  for (const KernelComparison& comparison : comparisons) {
    if (comparison.outcome == Outcome::error) continue;
    if (!comparison.note.empty()) add_note(comparison.kernel, comparison.note);
    if (std::isnan(comparison.cold.ratio()) ||
        (setup.steady_ms > 0 && std::isnan(comparison.steady.ratio())))
      add_note(comparison.kernel, "a time of 0 gives no ratio; print more decimals");
  }
  return text + (notes.empty() ? "" : "\n") + notes;
}

std::string ab_csv(const AbSetup& setup, std::span<const KernelComparison> comparisons) {
  const Marks marks = marks_of(comparisons);
  std::vector<Cell> columns = columns_of(setup);
  columns.emplace_back("note");
  for (const Mark* mark : marks) columns.emplace_back(mark->key);
  std::string text = csv_line(columns);
  for (const KernelComparison& comparison : comparisons) {
    std::vector<Cell> cells = cells_of(setup, comparison, 6);
    cells.emplace_back(comparison.outcome == Outcome::agreed     ? "yes"
                       : comparison.outcome == Outcome::mismatch ? "NO"
                                                                 : "ERROR");
    cells.emplace_back(comparison.note);
    cells.insert(cells.end(), marks.size(), Cell(1));
    text += csv_line(cells);
  }
  return text;
}

/// The programs inherit it.
void add_niceness(int step) {
  if (step == 0 || setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + step) == 0) return;
  throw InputError("--nice {}: {}; give a positive step, which needs no privilege", step,
                   system_reason());
}

}  // namespace

ExitStatus run_ab(const Arguments& arguments) {
  const AbSetup setup = read_ab_setup(arguments);
  const std::filesystem::path out = arguments.text("--out");
  if (!setup.profile_folder.empty()) require_writable_folder(setup.profile_folder, "--profile-dir");
  add_niceness(setup.nice);

  Interrupts interrupts;
  const std::vector<std::string> kernels =
      setup.kernels.empty() ? list_kernels(setup) : setup.kernels;
  std::string markdown;
  const auto show = [&](const std::string& text) {
    markdown += text;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  };
  show(ab_header(setup));
  std::vector<KernelComparison> comparisons;
  ExitStatus status = ExitStatus::success;
  for (std::size_t i = 0; i < kernels.size() && interrupts.pending() == 0; ++i) {
    KernelComparison comparison = compare_kernel(setup, kernels[i]);
    if (comparison.outcome == KernelComparison::Outcome::interrupted) break;
    if (comparison.outcome != KernelComparison::Outcome::agreed)
      status = ExitStatus::verdict_failed;
    show(ab_row(setup, comparison));
    comparisons.push_back(std::move(comparison));
  }
  show(ab_footer(setup, comparisons));
  if (interrupts.take() != 0) {
    show(fmt::format("\nInterrupted after {} of {}.\n", comparisons.size(),
                     counted(kernels.size(), "kernel")));
    status = ExitStatus::unfinished;
  }
  if (!out.empty()) {
    replace_file(out / "ab.csv", ab_csv(setup, comparisons));
    replace_file(out / "ab.md", markdown);
  }
  return status;
}

}  // namespace moebench
