#include "tools/compare/report.hpp"

#include <algorithm>
#include <cmath>

#include "tools/compare/environment.hpp"

namespace moebench {
namespace {

using Compared = std::vector<const CaseComparison*>;

template <class Predicate>
Compared select(const Comparison& comparison, const Predicate& wanted) {
  Compared chosen;
  for (const CaseComparison& one : comparison.cases) {
    if (wanted(one)) chosen.push_back(&one);
  }
  return chosen;
}

/// The parts of a key that have no column of their own in the text.
Texts details_of(const CaseKey& key) {
  Texts details = key.axes;
  details["ranks"] = std::to_string(key.ranks);
  details["nodes"] = std::to_string(key.nodes);
  return details;
}

std::vector<std::string> detail_words(const CaseKey& key) {
  std::vector<std::string> words;
  for (const auto& [name, value] : details_of(key))
    words.push_back(fmt::format("{}={}", name, value));
  return words;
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
  std::vector<std::string> names;
  names.reserve(runs.size());
  for (const Run& run : runs) names.push_back(run.path.string());
  return join(names, ",");
}

std::vector<std::string> advice(const RunSides& sides, const Comparison& comparison,
                                bool same_setting) {
  std::vector<std::string> notes;
  if (sides[0].front().simulated())
    notes.emplace_back("SIMULATED: the devices were simulated, so no time here is a speed.");
  const std::size_t slower = comparison.count(Change::slower);
  const std::size_t faster = comparison.count(Change::faster);
  const std::size_t noisy = comparison.count(Change::too_noisy);
  const std::size_t runs = sides[0].size() + sides[1].size();
  const std::string how =
      "Run each side three times or more, taking turns, and give the lists: "
      "moebench compare a1,a2,a3 b1,b2,b3";
  const auto bare = select(comparison, [](const CaseComparison& one) {
    return one.judgement && std::isnan(one.judgement->interval.low);
  });
  const double mean = geometric_mean(comparison.ratios());
  const bool sweeping = !same_setting && std::max(mean, 1 / mean) > 2;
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
  const auto suspects = select(comparison, [](const CaseComparison& one) {
    return one.judgement && one.judgement->change == Change::too_noisy && one.judgement->ratio > 2;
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
                                comparison.ignored_axes.back() == "thread_level"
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

bool is_one_sided(const CaseComparison& one) { return one.verdict().starts_with("only in"); }

}  // namespace

std::string comparison_verdict(const Comparison& comparison) {
  const auto new_with = [&](Status status) {
    return select(comparison, [&](const auto& one) { return one.sides[1].status == status; })
        .size();
  };
  const std::vector<double> ratios = comparison.ratios();
  const std::size_t noisy = comparison.count(Change::too_noisy);
  const char* word = new_with(Status::wrong) > 0                     ? "WRONG DATA"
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
  if (new_with(Status::wrong) + new_with(Status::incomplete) > 0) {
    text += fmt::format(" The new side has {} wrong and {} incomplete.", new_with(Status::wrong),
                        new_with(Status::incomplete));
  }
  if (const std::size_t rest = comparison.cases.size() - ratios.size(); rest > 0)
    text += fmt::format(" {} could not be compared.", counted(rest, "case"));
  return text;
}

std::string why_incomparable(const Comparison& comparison) {
  const auto only_in = [&](const char* verdict) {
    return select(comparison, [&](const auto& one) { return one.verdict() == verdict; });
  };
  const Compared base = only_in("only in base");
  const Compared fresh = only_in("only in new");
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
  const std::vector<EnvironmentDifference> differences = environment_differences(sides);
  Document document(sides[0].front().simulated());
  document.heading(1,
                   fmt::format("moebench: {} against {}", names_of(sides[1]), names_of(sides[0])));
  document.paragraph(comparison_verdict(comparison));
  document.list(advice(sides, comparison, differences.empty()));
  add_list("Wrong, incomplete or without a time",
           select(comparison,
                  [](const auto& one) {
                    return !is_one_sided(one) && (!one.judgement || !one.note().empty());
                  }),
           document);

  document.heading(2, "Environment");
  Table table({"name", "base", "new"});
  for (const auto& [name, values] : differences) table.add({name, values[0], values[1]});
  if (differences.empty()) document.paragraph("Nothing recorded differs.");
  document.table(table);

  const Compared judged = select(comparison, [](const auto& one) { return one.judgement; });
  if (!judged.empty()) document.heading(2, "Cases");
  add_changes(judged, document);
  for (const std::string side : compared_sides) {
    add_list(
        "Only in " + side,
        select(comparison, [&](const auto& one) { return one.verdict() == "only in " + side; }),
        document);
  }
  return document;
}

}  // namespace moebench
