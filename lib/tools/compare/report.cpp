#include "tools/compare/report.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace moebench {
namespace {

using Compared = std::vector<const CaseComparison*>;

// Two runs of one command seldom differ twofold, so such a change is more than their spread.
constexpr double beyond_noise = 2;

/// The parts of a key that have no column of their own in the text.
Texts details_of(const CaseKey& key) {
  Texts details = key.axes;
  details["ranks"] = std::to_string(key.ranks);
  details["nodes"] = std::to_string(key.nodes);
  return details;
}

std::vector<std::string> detail_words(const CaseKey& key) {
  return mapped(details_of(key), [](const auto& part) { return part.first + "=" + part.second; });
}

Texts parts_of(const CaseKey& key) {
  Texts parts = details_of(key);
  parts.insert({{"benchmark", key.benchmark},
                {"op", key.op},
                {"backend", key.backend},
                {"dtype", key.dtype},
                {"size_bytes", std::to_string(key.size_bytes)}});
  return parts;
}

std::string names_of(const std::vector<Run>& runs) {
  return join(mapped(runs, [](const Run& run) { return run.path.string(); }), ",");
}

std::vector<std::string> advice(const RunSides& sides, const Comparison& comparison,
                                bool same_setting) {
  std::vector<std::string> notes;
  for (const Mark* mark : sides[0].front().marks()) notes.push_back(mark->sentence());
  const std::size_t slower = comparison.count(Change::slower);
  const std::size_t faster = comparison.count(Change::faster);
  const std::size_t noisy = comparison.count(Change::too_noisy);
  const std::size_t runs = sides[0].size() + sides[1].size();
  const std::string how =
      "Run each side three times or more, taking turns, and give the lists: "
      "moebench compare a1,a2,a3 b1,b2,b3";
  const auto bare = pointers_to(comparison.cases, [](const CaseComparison& one) {
    return one.judgement && std::isnan(one.judgement->interval.low);
  });
  const double mean = geometric_mean(comparison.ratios());
  const bool sweeping = !same_setting && std::max(mean, 1 / mean) > beyond_noise;
  if (runs == 2 && slower + faster > 0 && !sweeping) {
    const char* sign = same_setting                   ? "The environment is the same"
                       : std::min(slower, faster) > 0 ? "Cases moved both ways"
                                                      : "There is one run a side";
    const bool likely = same_setting || 4 * std::min(slower, faster) >= std::max(slower, faster);
    notes.push_back(fmt::format(
        "{}, so these changes {} the spread between runs, which one run cannot show. To tell, "
        "repeat the runs. {}",
        sign, likely ? "may well be no more than" : "could include", how));
  }
  if (noisy > 0) {
    notes.push_back(fmt::format(
        "{} too noisy to judge: {}", noisy == 1 ? "1 case is" : counted(noisy, "case") + " are",
        runs == 2 ? "take more samples with --samples or --case-time, or use a quieter machine."
                  : "repeat the runs more often, or use a quieter machine."));
  }
  // Else a verdict of OK could hide a case that is very probably much slower.
  const auto suspects = pointers_to(comparison.cases, [](const CaseComparison& one) {
    return one.judgement && one.judgement->change == Change::too_noisy &&
           one.judgement->ratio > beyond_noise;
  });
  if (!suspects.empty()) {
    const auto ratio = [](const CaseComparison* one) {
      return one->judgement.value_or(Judgement()).ratio;
    };
    const CaseComparison* worst = std::ranges::max(suspects, {}, ratio);
    notes.push_back(
        fmt::format("In {} of them the median more than doubled, most of all ({:.1f}x) in {}.",
                    suspects.size(), ratio(worst), worst->key.describe()));
  }
  if (!bare.empty()) {
    notes.push_back(fmt::format("{} with a single value on a side: judged on the tolerance alone.",
                                counted(bare.size(), "case")));
  }
  if (!comparison.ignored_axes.empty()) {
    notes.push_back(fmt::format("Cases were matched without {}, which only one side states{}",
                                join(comparison.ignored_axes, ", "),
                                comparison.ignored_axes.back() == keys::thread_level
                                    ? "; MPI's thread level can slow small messages."
                                    : "."));
  }
  for (const auto& side : sides) {
    for (const Run& run : side) {
      for (const std::string& problem : run.problems)
        notes.push_back(run.path.string() + ": " + problem);
    }
  }
  return notes;
}

void add_changes(const Compared& cases, Document& document) {
  // A detail that all cases of an operation share tells none apart.
  std::map<std::string, std::size_t> counts;
  for (const CaseComparison* one : cases) {
    const std::string title = one->key.benchmark + ' ' + one->key.op;
    ++counts[title];
    for (const std::string& detail : detail_words(one->key)) ++counts[title + detail];
  }
  Table table({"case", "backend", "dtype", "size", "with", "base", "new", "new/base", "interval",
               "verdict"});
  for (const CaseComparison* one : cases) {
    const CaseKey& key = one->key;
    const Judgement judgement = one->judgement.value_or(Judgement());
    const std::string title = key.benchmark + ' ' + key.op;
    std::vector<std::string> with = detail_words(key);
    std::erase_if(with,
                  [&](const auto& detail) { return counts[title + detail] == counts[title]; });
    const Interval& interval = judgement.interval;
    table.add({title, key.backend, key.dtype, size_cell(static_cast<double>(key.size_bytes)),
               join(with, " "), time_cell(one->sides[0].median_us),
               time_cell(one->sides[1].median_us), fixed(judgement.ratio, 3),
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

Compared only_in(const Comparison& comparison, const std::string& side) {
  return pointers_to(comparison.cases,
                     [&](auto& one) { return one.verdict() == "only in " + side; });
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

std::string why_incomparable(const Comparison& comparison) {
  const Compared base = only_in(comparison, "base");
  const Compared fresh = only_in(comparison, "new");
  if (base.empty() || fresh.empty() || base.size() + fresh.size() < comparison.cases.size())
    return "no case has times of right data on both sides; run the side that lacks them again";
  std::vector<std::string> nearest;
  for (const CaseComparison* other : fresh) {
    Texts mine = parts_of(base.front()->key);
    Texts theirs = parts_of(other->key);
    for (const auto& entry : theirs) mine.emplace(entry.first, "none");
    std::vector<std::string> differences;
    for (const auto& [name, value] : mine) {
      const std::string& their = theirs.emplace(name, "none").first->second;
      if (value != their) differences.push_back(fmt::format("{} ({}, {})", name, value, their));
    }
    if (nearest.empty() || differences.size() < nearest.size()) nearest = std::move(differences);
  }
  return fmt::format(
      "the runs have no case in common: the base's first and its nearest differ in {}; run both "
      "sides with the same options",
      one_line(join(nearest, ", ")));
}

Document describe_comparison(const RunSides& sides, const Comparison& comparison) {
  const Table differences = environment_differences(sides);
  Document document(sides[0].front().marks());
  document.heading(1,
                   fmt::format("moebench: {} against {}", names_of(sides[1]), names_of(sides[0])));
  document.paragraph(comparison_verdict(comparison));
  document.list(advice(sides, comparison, differences.empty()));
  const auto is_faulty = [](const CaseComparison& one) {
    return !one.verdict().starts_with("only in") && (!one.judgement || !one.note().empty());
  };
  add_list("Wrong, incomplete or without a time", pointers_to(comparison.cases, is_faulty),
           document);

  document.heading(2, "Environment");
  if (differences.empty()) document.paragraph("Nothing recorded differs.");
  document.table(differences);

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
  std::set<std::string> axes;
  for (const CaseComparison& one : comparison.cases) {
    for (const auto& [name, value] : one.key.axes) axes.insert(name);
  }
  columns.insert(columns.end(), axes.begin(), axes.end());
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
    text += csv_line(row);
  }
  return text;
}

}  // namespace moebench
