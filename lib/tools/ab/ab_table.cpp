#include "tools/ab/ab_table.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "text/table.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench {
namespace {

using Outcome = Duel::Outcome;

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
std::vector<Cell> cells_of(const AbSetup& setup, const Duel& duel, int ratio_decimals) {
  const bool failed = duel.outcome == Outcome::error;
  std::vector<Cell> cells{duel.kernel};
  for (const Pairing& times : {failed ? Pairing() : duel.cold, failed ? Pairing() : duel.steady}) {
    cells.insert(cells.end(), {fixed(times.ms[0], 6, "nan"), fixed(times.ms[1], 6, "nan"),
                               fixed(times.ratio(), ratio_decimals, "nan")});
  }
  for (std::size_t i = 0; i < setup.captures.size(); ++i) {
    for (const auto& values : duel.captured)
      cells.emplace_back(failed || values[i].empty() ? "nan" : values[i]);
  }
  return cells;
}

std::string markdown_of(const std::vector<Cell>& cells) {
  std::string line = "|";
  for (const Cell& cell : cells) line += fmt::format(" {} |", escape_markdown(cell.text));
  return line;
}

std::vector<double> ratios_of(std::span<const Duel> duels, Pairing Duel::* phase) {
  std::vector<double> ratios;
  for (const Duel& duel : duels) {
    const double ratio = (duel.*phase).ratio();
    if (duel.outcome == Outcome::agreed && std::isfinite(ratio)) ratios.push_back(ratio);
  }
  return ratios;
}

bool any_simulated(std::span<const Duel> duels) {
  return std::any_of(duels.begin(), duels.end(), [](const Duel& duel) { return duel.simulated; });
}

}  // namespace

std::string ab_header(const AbSetup& setup) {
  const std::vector<Cell> columns = columns_of(setup);
  std::string rule = "|---|";
  for (std::size_t i = 2; i < columns.size(); ++i) rule += "--:|";
  return fmt::format("{}\n{}---|\n", markdown_of(columns), rule);
}

std::string ab_row(const AbSetup& setup, const Duel& duel) {
  std::vector<Cell> cells = cells_of(setup, duel, 3);
  if (duel.outcome != Outcome::error)
    return markdown_of(cells) + (duel.outcome == Outcome::agreed ? " yes |\n" : " **NO** |\n");
  std::fill(cells.begin() + 1, cells.end(), Cell());
  cells[1] = "ERROR";
  cells.emplace_back(duel.note);
  return markdown_of(cells) + '\n';
}

std::string ab_footer(const AbSetup& setup, std::span<const Duel> duels) {
  utsname system{};
  uname(&system);
  std::string text;
  const auto add_mean = [&](const char* name, Pairing Duel::* phase) {
    const std::vector<double> ratios = ratios_of(duels, phase);
    text += fmt::format("\nGeometric mean of {}: {} ({}, {})\n", name,
                        fixed(geometric_mean(ratios), 3, "nan").text,
                        counted(ratios.size(), "kernel"), system.machine);
  };
  add_mean("candidate/base", &Duel::cold);
  if (setup.steady_ms > 0) add_mean("steady candidate/base", &Duel::steady);
  std::string notes;
  const auto add_note = [&](const std::string& subject, const std::string& note) {
    notes += fmt::format("- {}: {}\n", escape_markdown(subject), escape_markdown(note));
  };
  if (any_simulated(duels))
    add_note(simulated_mark, "a program's device was simulated, so its times are not speeds");
  for (const Duel& duel : duels) {
    if (duel.outcome == Outcome::error) continue;
    if (!duel.note.empty()) add_note(duel.kernel, duel.note);
    if (std::isnan(duel.cold.ratio()) || (setup.steady_ms > 0 && std::isnan(duel.steady.ratio())))
      add_note(duel.kernel, "a time of 0 gives no ratio; print more decimals");
  }
  return text + (notes.empty() ? "" : "\n") + notes;
}

std::string ab_csv(const AbSetup& setup, std::span<const Duel> duels) {
  const bool simulated = any_simulated(duels);
  std::vector<Cell> columns = columns_of(setup);
  columns.emplace_back("note");
  if (simulated) columns.emplace_back("simulated");
  std::string text = csv_line(columns);
  for (const Duel& duel : duels) {
    std::vector<Cell> cells = cells_of(setup, duel, 6);
    cells.emplace_back(duel.outcome == Outcome::agreed     ? "yes"
                       : duel.outcome == Outcome::mismatch ? "NO"
                                                           : "ERROR");
    cells.emplace_back(duel.note);
    if (simulated) cells.emplace_back(1);
    text += csv_line(cells);
  }
  return text;
}

}  // namespace moebench
