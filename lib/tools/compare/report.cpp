#include "tools/compare/report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "tools/compare/advice.hpp"
#include "tools/compare/unmatched.hpp"

namespace moebench {
namespace {

using Compared = std::vector<const CaseComparison*>;

/// The parts of its key, with both values where the sides differ.
Texts shown_parts(const CaseComparison& one) {
  Texts parts = parts_of(one.key);
  for (const auto& [name, values] : one.across) parts[name] = values[0] + " vs " + values[1];
  return parts;
}

/// Those that have no column of their own in the text.
std::vector<std::string> detail_words(const CaseComparison& one) {
  Texts details = shown_parts(one);
  for (const char* name : {"benchmark", "op", "backend", "dtype"}) details.erase(name);
  if (!one.across.contains("size_bytes")) details.erase("size_bytes");
  return mapped(details, [](const auto& part) { return part.first + "=" + part.second; });
}

std::string case_title(const Texts& parts) { return parts.at("benchmark") + ' ' + parts.at("op"); }

std::string names_of(const std::vector<Run>& runs) {
  return join(mapped(runs, [](const Run& run) { return run.path.string(); }), ",");
}

void add_changes(const Compared& cases, Document& document) {
  // A detail that all cases of an operation share tells none apart.
  std::map<std::string, std::size_t> counts;
  for (const CaseComparison* one : cases) {
    const std::string title = case_title(shown_parts(*one));
    ++counts[title];
    for (const std::string& detail : detail_words(*one)) ++counts[title + detail];
  }
  Table table({"case", "backend", "dtype", "size", "with", "base", "new", "new/base", "interval",
               "verdict"});
  for (const CaseComparison* one : cases) {
    const CaseKey& key = one->key;
    const Judgement judgement = one->judgement.value_or(Judgement());
    const Texts parts = shown_parts(*one);
    const std::string title = case_title(parts);
    std::vector<std::string> with = detail_words(*one);
    std::erase_if(with,
                  [&](const auto& detail) { return counts[title + detail] == counts[title]; });
    const Interval& interval = judgement.interval;
    table.add({title, parts.at("backend"), parts.at("dtype"),
               size_cell(static_cast<double>(key.size_bytes)), join(with, " "),
               time_cell(one->sides[0].median_us), time_cell(one->sides[1].median_us),
               fixed(judgement.ratio, 3),
               figure(std::isnan(interval.low) ? ""
                      : interval.high >= 100
                          ? fmt::format("{:.3f} to 100+", interval.low)
                          : fmt::format("{:.3f} to {:.3f}", interval.low, interval.high)),
               one->verdict()});
  }
  document.table(table.without_empty_columns());
}

void add_list(const std::string& title, const Compared& cases, Document& document) {
  if (cases.empty()) return;
  document.heading(2, fmt::format("{} ({})", title, cases.size()));
  std::vector<std::string> items;
  for (const CaseComparison* one : cases) {
    const std::string note = one->verdict() == "no time" ? "a side has no time" : one->note();
    items.push_back(one->key.describe() + (note.empty() ? "" : ": ") + note);
  }
  document.list(items, 50);
}

void add_environment(const RunSides& sides, const Table& differences, Document& document) {
  document.heading(2, "Environment");
  document.table(differences);
  if (has_imports(sides)) {
    document.paragraph(fmt::format(
        "{}: logs do not tell which variables were set, and little of the software or the machine.",
        differences.empty() ? "Whether it differs is unknown" : "More may differ"));
  } else if (differences.empty()) {
    document.paragraph("Nothing recorded differs.");
  }
}

}  // namespace

std::string comparison_verdict(const Comparison& comparison) {
  const std::size_t wrong = comparison.count_new(Status::wrong);
  const std::size_t incomplete = comparison.count_new(Status::incomplete);
  const std::vector<double> ratios = comparison.ratios();
  const std::size_t noisy = comparison.count(Change::too_noisy);
  const char* word = wrong > 0                                       ? "WRONG DATA"
                     : comparison.count(Change::slower) > 0          ? "REGRESSION"
                     : comparison.status() == ExitStatus::unfinished ? "INCOMPLETE"
                     : ratios.empty()                                ? "NOT COMPARED"
                     : 2 * noisy > ratios.size()                     ? "UNDECIDED"
                                                                     : "OK";
  std::string text =
      fmt::format("{}: {} slower, {} faster, {} same and {} too noisy, at a tolerance of {}%.",
                  word, comparison.count(Change::slower), comparison.count(Change::faster),
                  comparison.count(Change::same), noisy, comparison.tolerance_percent);
  if (!ratios.empty()) {
    text += fmt::format(" Geometric mean of new/base: {:.3f} over {}.", geometric_mean(ratios),
                        counted(ratios.size(), "case"));
  }
  if (wrong + incomplete > 0) {
    text += fmt::format(" The new side has {} wrong and {} incomplete.", wrong, incomplete);
  }
  if (const std::size_t rest = comparison.cases.size() - ratios.size(); rest > 0)
    text += fmt::format(" {} could not be compared.", counted(rest, "case"));
  return text;
}

Document describe_comparison(const RunSides& sides, const Comparison& comparison) {
  const Table differences = environment_differences(sides);
  Document document(sides[0].front().marks());
  document.heading(1,
                   fmt::format("moebench: {} against {}", names_of(sides[1]), names_of(sides[0])));
  document.paragraph(comparison_verdict(comparison));
  document.list(comparison_advice(sides, comparison, !differences.empty()));
  const auto is_faulty = [](const CaseComparison& one) {
    return !one.verdict().starts_with("only in") && (!one.judgement || !one.note().empty());
  };
  add_list("Wrong, incomplete or without a time", pointers_to(comparison.cases, is_faulty),
           document);

  add_environment(sides, differences, document);

  const Compared judged =
      pointers_to(comparison.cases, [](const auto& one) { return one.judgement; });
  if (!judged.empty()) document.heading(2, "Cases");
  add_changes(judged, document);
  for (const std::string side : compared_sides)
    add_list("Only in " + side, only_in(comparison, side), document);
  return document;
}

std::string comparison_csv(const Comparison& comparison) {
  std::vector<std::string> columns = split(
      "benchmark op backend ranks nodes dtype size_bytes verdict base_us new_us ratio ratio_low "
      "ratio_high base_runs new_runs base_samples new_samples note",
      ' ');
  std::set<std::string> axes, across;
  for (const CaseComparison& one : comparison.cases) {
    for (const auto& [name, value] : one.key.axes) axes.insert(name);
    for (const auto& [name, values] : one.across) across.insert(name);
  }
  columns.insert(columns.end(), axes.begin(), axes.end());
  for (const std::string& name : across) columns.push_back("new_" + name);
  std::string text = csv_line(std::vector<Cell>(columns.begin(), columns.end()));
  for (const CaseComparison& one : comparison.cases) {
    const CaseKey& key = one.key;
    const auto& [base, fresh] = one.sides;
    const Judgement judgement = one.judgement.value_or(Judgement());
    std::vector<Cell> row{key.benchmark, key.op,    key.backend,    key.ranks,
                          key.nodes,     key.dtype, key.size_bytes, one.verdict()};
    for (const double value : {base.median_us, fresh.median_us, judgement.ratio,
                               judgement.interval.low, judgement.interval.high}) {
      row.push_back(fixed(value, 6));
    }
    row.insert(row.end(), {base.runs, fresh.runs, base.samples, fresh.samples, one.note()});
    for (const std::string& axis : axes) row.emplace_back(key.axis(axis));
    for (const std::string& name : across) row.emplace_back(value_or(one.across, name)[1]);
    text += csv_line(row);
  }
  return text;
}

}  // namespace moebench
