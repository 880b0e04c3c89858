#include "tools/compare/advice.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/units.hpp"
#include "diagnose/diagnosis.hpp"
#include "record/run_directory.hpp"
#include "tools/compare/unmatched.hpp"

namespace moebench {
namespace {

using Notes = std::vector<std::string>;

// Two runs of one command seldom differ twofold, so such a change is more than their spread.
constexpr double beyond_noise = 2;
// Nor is their spread the likeliest cause of changes that are on average larger than this.
constexpr double usual_noise = 1.5;

double ratio_of(const CaseComparison* one) { return one->judgement.value_or(Judgement()).ratio; }
/// At least 1, whichever way the case moved.
double factor_of(const CaseComparison* one) { return std::max(ratio_of(one), 1 / ratio_of(one)); }

bool was_repeated(const CaseComparison& one) {
  return one.judgement && one.sides[0].runs + one.sides[1].runs > 2;
}

bool has_changed(const CaseComparison& one) {
  return one.judgement &&
         (one.judgement->change == Change::slower || one.judgement->change == Change::faster);
}

std::string where_to_look(const RunSides& sides, bool differs) {
  const auto tells_no_network = [](const Run& run) {
    return run.imported() && !run.environment.contains(keys::nccl_network) &&
           std::ranges::any_of(run.cases, [](auto& one) { return one.key.backend == "nccl"; });
  };
  if (std::ranges::any_of(sides[0], tells_no_network) ||
      std::ranges::any_of(sides[1], tells_no_network))
    return " With NCCL_DEBUG=INFO, a log tells which network it used, and whether GPUDirect.";
  if (differs || has_imports(sides)) return "";
  return " The record shows no cause, so look at other jobs and at the hardware.";
}

std::string how_to_repeat(const Comparison& comparison) {
  const bool by_log = std::ranges::any_of(comparison.cases, [](const CaseComparison& one) {
    return one.judgement && one.key.axes.contains(keys::log);
  });
  if (by_log) return "If the logs of a side are repeats of one command, add --ignore log.";
  return "To tell, repeat the runs. Run each side three times or more, taking turns, and give the "
         "lists: moebench compare a1,a2,a3 b1,b2,b3";
}

/// With one run a side, only the size of a change can tell it from the spread between runs.
void weigh_changes(const RunSides& sides, const Comparison& comparison, bool differs,
                   Notes& notes) {
  const auto changed = pointers_to(comparison.cases, has_changed);
  if (changed.empty() || std::ranges::any_of(comparison.cases, was_repeated)) return;
  const auto large = filtered(changed, [](auto* one) { return factor_of(one) > beyond_noise; });
  if (!large.empty()) {
    const CaseComparison* most = std::ranges::max(large, {}, factor_of);
    notes.push_back(
        fmt::format("{} changed more than twofold, which chance seldom does. Most of all, {} is "
                    "{:.1f} times {} at "
                    "{}.{}",
                    counted(large.size(), "case"), most->key.op, factor_of(most),
                    ratio_of(most) > 1 ? "slower" : "faster", format_bytes(most->key.size_bytes),
                    where_to_look(sides, differs)));
  }
  // Whatever moved most cases that far also moved the rest. And what was ignored is cause enough.
  const bool unlike = std::ranges::any_of(changed, [](auto* one) { return !one->across.empty(); });
  if (2 * large.size() >= changed.size() || unlike) return;
  const std::size_t slower = comparison.count(Change::slower);
  const std::size_t faster = comparison.count(Change::faster);
  const bool same_setting = !differs && !has_imports(sides);
  const char* sign = same_setting                   ? "The environment is the same"
                     : std::min(slower, faster) > 0 ? "Cases moved both ways"
                                                    : "There is one run a side";
  const bool likely = (same_setting || 4 * std::min(slower, faster) >= std::max(slower, faster)) &&
                      geometric_mean(mapped(changed, factor_of)) < usual_noise;
  notes.push_back(fmt::format(
      "{}, so {} changes {} the spread between runs, which one run cannot show. {}", sign,
      large.empty() ? "these" : "the smaller",
      likely ? "may well be no more than" : "could include", how_to_repeat(comparison)));
}

void note_doubts(const Comparison& comparison, Notes& notes) {
  const auto noisy = pointers_to(comparison.cases, [](const CaseComparison& one) {
    return one.judgement && one.judgement->change == Change::too_noisy;
  });
  if (!noisy.empty()) {
    const bool pooled = !comparison.pooled.empty() &&
                        noisy[0]->sides[0].measurements + noisy[0]->sides[1].measurements > 2;
    notes.push_back(fmt::format(
        "{} too noisy to judge: {}",
        noisy.size() == 1 ? "1 case is" : counted(noisy.size(), "case") + " are",
        pooled ? "the times that were pooled differ too much."
        : std::ranges::any_of(comparison.cases, was_repeated)
            ? "repeat the runs more often, or use a quieter machine."
            : "take more samples with --samples or --case-time, or use a quieter machine."));
  }
  // Else a verdict of OK could hide a case that is very probably much slower.
  const auto suspects = filtered(noisy, [](auto* one) { return ratio_of(one) > beyond_noise; });
  if (!suspects.empty()) {
    const CaseComparison* worst = std::ranges::max(suspects, {}, ratio_of);
    notes.push_back(
        fmt::format("In {} of them the median more than doubled, most of all ({:.1f}x) in {}.",
                    suspects.size(), ratio_of(worst), worst->key.describe()));
  }
  const auto bare = pointers_to(comparison.cases, [](const CaseComparison& one) {
    return one.judgement && std::isnan(one.judgement->interval.low);
  });
  if (!bare.empty()) {
    notes.push_back(fmt::format("{} with a single value on a side: judged on the tolerance alone.",
                                counted(bare.size(), "case")));
  }
}

void note_pooling(const RunSides& sides, const Comparison& comparison, Notes& notes) {
  if (comparison.pooled.empty() || comparison.ratios().empty()) return;
  std::array<std::size_t, 2> most{};
  for (const CaseComparison& one : comparison.cases) {
    for (const std::size_t side : {0, 1})
      most[side] = std::max(most[side], one.sides[side].measurements);
  }
  const auto pools = [&](const char* axis) {
    return std::ranges::count(comparison.pooled, axis) > 0;
  };
  const bool links = pools(keys::hosts) || pools(keys::src) || pools(keys::dst);
  notes.push_back(fmt::format(
      "Cases were matched {}without {}: each time is the median of up to {} in base and {} in new.",
      links ? "by kind of link, " : "", join(comparison.pooled, ", "),
      counted(most[0], links ? "link" : "measurement"), most[1]));
  if (!links) return;
  for (const auto& side : sides) {
    for (const Run& run : side) {
      const std::size_t findings = diagnose(fabric_of(run)).findings.size();
      if (findings == 0) continue;
      notes.push_back(
          fmt::format("A median hides single bad links, and {} has {}. 'moebench {}' lists them.",
                      run.path.string(), counted(findings, "health finding"),
                      is_run(run.path) ? "report" : "import"));
    }
  }
}

void note_matching(const Comparison& comparison, Notes& notes) {
  std::map<std::string, std::array<std::set<std::string>, 2>> across;
  for (const CaseComparison& one : comparison.cases) {
    for (const auto& [name, values] : one.across) {
      for (const std::size_t side : {0, 1}) across[name][side].insert(values[side]);
    }
  }
  for (const auto& [name, values] : across) {
    const auto listed = [](const std::set<std::string>& all) {
      constexpr std::size_t most_named = 8;
      return all.size() > most_named ? counted(all.size(), "value")
                                     : join(std::vector(all.begin(), all.end()), " or ");
    };
    notes.push_back(fmt::format("The sides differ in {}: {} in base, and {} in new.", name,
                                listed(values[0]), listed(values[1])));
  }
  if (!comparison.unstated.empty()) {
    notes.push_back(fmt::format("Cases were matched without {}, which only one side states{}",
                                join(comparison.unstated, ", "),
                                comparison.unstated.back() == keys::thread_level
                                    ? "; MPI's thread level can slow small messages."
                                    : "."));
  }
  // Then the error says it.
  if (comparison.status() == ExitStatus::bad_input) return;
  if (const NearestMiss miss = nearest_miss(comparison); !miss.option.empty()) {
    notes.push_back(fmt::format(
        "Of the cases that only one side has, the nearest two differ in {}. {} compares them.",
        miss.differences, miss.option));
  }
}

}  // namespace

std::vector<std::string> comparison_advice(const RunSides& sides, const Comparison& comparison,
                                           bool differs) {
  Notes notes = mapped(sides[0].front().marks(), &Mark::sentence);
  note_pooling(sides, comparison, notes);
  note_matching(comparison, notes);
  weigh_changes(sides, comparison, differs, notes);
  note_doubts(comparison, notes);
  for (const auto& side : sides) {
    for (const Run& run : side) {
      for (const std::string& problem : run.problems)
        notes.push_back(run.path.string() + ": " + problem);
    }
  }
  return notes;
}

}  // namespace moebench
