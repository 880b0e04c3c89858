#include "tools/compare/comparison.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace moebench {
namespace {

void require_one_kind(const RunSides& sides) {
  const Run& first = sides[0].front();
  for (const auto& runs : sides) {
    for (const Run& run : runs) {
      for (const Mark& mark : all_marks) {
        const bool marked = run.environment.contains(mark.key);
        if (marked == first.environment.contains(mark.key)) continue;
        throw InputError(
            "{} ran on {} and {} did not, so their times cannot be compared; name runs of one kind",
            (marked ? run : first).path.string(), mark.device,
            (marked ? first : run).path.string());
      }
    }
  }
}

/// A case of one side, over that side's runs.
struct PooledCase {
  CaseKey key;
  std::string thread_level;
  SideCase state;
  std::vector<Timing> timings;
  bool imported = false;
  PooledCase* partner = nullptr;
};

std::vector<PooledCase> pool_runs(std::span<const Run> runs) {
  std::vector<PooledCase> all;
  std::unordered_map<std::string, std::size_t> indices;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const bool imported = runs[run].imported();
    for (const Case& one : runs[run].cases) {
      CaseKey key = one.key;
      // Only `suite` has this axis. Every run's level shows in its environment.
      key.axes.erase(keys::thread_level);
      // A run that names no layout or route has these.
      if (key.axis(keys::layout) == "expert") key.axes.erase(keys::layout);
      if (key.axis(keys::route) == "alltoall") key.axes.erase(keys::route);
      const auto [entry, added] = indices.emplace(key.describe(), all.size());
      if (added)
        all.push_back({std::move(key), one.key.axis(keys::thread_level), {}, {}, imported});
      PooledCase& pooled = all[entry->second];
      SideCase& state = pooled.state;
      if (added || state.status == Status::skipped ||
          (one.status != Status::skipped && one.status > state.status)) {
        state.status = one.status;
        state.note = one.note;
      }
      if (one.status != Status::ok) continue;
      const Timing timing = summarise_times(one.find(keys::time_us).values, run);
      if (timing.samples > 0) pooled.timings.push_back(timing);
    }
  }
  for (PooledCase& pooled : all) {
    pooled.state.runs = pooled.timings.size();
    for (const Timing& timing : pooled.timings) pooled.state.samples += timing.samples;
    pooled.state.median_us = median_of_runs(pooled.timings);
  }
  return all;
}

/// What other tools' logs may not say. A count that is not known is 0.
constexpr std::array unstated_axes{keys::cache, keys::graph, keys::hosts};

/// An imported fleet's cases name their node. A side that has only one is like that node's own run.
bool is_one_node(const std::vector<PooledCase>& side) {
  return std::ranges::all_of(side, [&](const PooledCase& one) {
    return one.key.axis(keys::node) == side[0].key.axis(keys::node);
  });
}

CaseKey loosened(CaseKey key, bool any_node) {
  if (any_node) key.axes.erase(keys::node);
  for (const char* axis : unstated_axes) key.axes.erase(axis);
  key.nodes = 0;
  return key;
}

/// The parts in which two loosely equal keys differ; nothing unless an import left each unsaid.
std::optional<std::vector<std::string>> gaps_between(const PooledCase& one,
                                                     const PooledCase& other) {
  std::vector<std::string> gaps;
  bool explained = true;
  const auto look = [&](const char* name, const auto& mine, const auto& theirs) {
    const std::decay_t<decltype(mine)> unsaid{};
    if (mine == theirs) return;
    gaps.emplace_back(name);
    explained =
        explained && ((one.imported && mine == unsaid) || (other.imported && theirs == unsaid));
  };
  look("nodes", one.key.nodes, other.key.nodes);
  for (const char* axis : unstated_axes) look(axis, one.key.axis(axis), other.key.axis(axis));
  return explained ? std::optional(gaps) : std::nullopt;
}

/// Pairs equal keys, then the loosely equal ones that leave no choice. Returns what it overlooked.
std::set<std::string> pair_up(std::array<std::vector<PooledCase>, 2>& sides) {
  std::set<std::string> ignored;
  const bool any_node = is_one_node(sides[0]) && is_one_node(sides[1]);
  for (const bool loosely : {false, true}) {
    std::unordered_map<std::string, std::array<std::vector<PooledCase*>, 2>> groups;
    for (const std::size_t side : {0, 1}) {
      for (PooledCase& one : sides[side]) {
        if (one.partner != nullptr) continue;
        groups[loosely ? loosened(one.key, any_node).describe() : one.key.describe()][side]
            .push_back(&one);
      }
    }
    for (const auto& [name, group] : groups) {
      if (group[0].size() != 1 || group[1].size() != 1) continue;
      const auto gaps = gaps_between(*group[0][0], *group[1][0]);
      if (!gaps) continue;
      ignored.insert(gaps->begin(), gaps->end());
      if (group[0][0]->thread_level != group[1][0]->thread_level)
        ignored.insert(keys::thread_level);
      group[0][0]->partner = group[1][0];
      group[1][0]->partner = group[0][0];
    }
  }
  return ignored;
}

bool ran(const SideCase& side) { return side.status && side.status != Status::skipped; }

}  // namespace

std::string CaseComparison::verdict() const {
  if (judgement) return name_in(change_names, judgement->change);
  for (const Status status : {Status::wrong, Status::incomplete}) {
    if (sides[1].status == status) return name_in(status_names, status);
  }
  if (!ran(sides[0]) || !ran(sides[1])) return ran(sides[0]) ? "only in base" : "only in new";
  if (sides[0].status == Status::ok) return "no time";
  return sides[0].status == Status::wrong ? "base wrong" : "base incomplete";
}

std::string CaseComparison::note() const {
  std::vector<std::string> notes;
  for (const std::size_t side : {0, 1}) {
    const SideCase& state = sides[side];
    const Status status = state.status.value_or(Status::ok);
    if (status == Status::ok) continue;
    notes.push_back(fmt::format("{} in {}{}{}{}", name_in(status_names, status),
                                state.runs > 0 ? "a run of " : "", compared_sides[side],
                                state.note.empty() ? "" : ": ", state.note));
  }
  return join(notes, "; ");
}

std::size_t Comparison::count(Change change) const {
  return std::ranges::count_if(cases, [&](const CaseComparison& one) {
    return one.judgement && one.judgement->change == change;
  });
}

std::vector<double> Comparison::ratios() const {
  std::vector<double> all;
  for (const CaseComparison& one : cases) {
    if (one.judgement) all.push_back(one.judgement->ratio);
  }
  return all;
}

std::size_t Comparison::count_new(Status status) const {
  return std::ranges::count_if(cases, [&](auto& one) { return one.sides[1].status == status; });
}

ExitStatus Comparison::status() const {
  if (count(Change::slower) > 0 || count_new(Status::wrong) > 0) return ExitStatus::verdict_failed;
  if (lacks_ranks || count_new(Status::incomplete) > 0) return ExitStatus::unfinished;
  return ratios().empty() ? ExitStatus::bad_input : ExitStatus::success;
}

Comparison compare_runs(const RunSides& sides, double tolerance_percent) {
  require_one_kind(sides);
  std::array pooled{pool_runs(sides[0]), pool_runs(sides[1])};
  const std::set<std::string> ignored = pair_up(pooled);
  Comparison comparison{.tolerance_percent = tolerance_percent,
                        .ignored_axes = {ignored.begin(), ignored.end()}};
  for (const Run& run : sides[1]) comparison.lacks_ranks |= !run.problems.empty();

  std::vector<TimingPair> timings;
  std::vector<std::size_t> judged;
  PooledCase absent;
  const auto add = [&](const CaseKey& key, PooledCase& base, PooledCase& fresh) {
    if (!ran(base.state) && !ran(fresh.state)) return;
    if (base.state.runs > 0 && fresh.state.runs > 0 && fresh.state.status != Status::wrong) {
      judged.push_back(comparison.cases.size());
      timings.push_back({std::move(base.timings), std::move(fresh.timings)});
    }
    comparison.cases.push_back({key, {base.state, fresh.state}});
  };
  for (PooledCase& base : pooled[0]) {
    PooledCase& fresh = base.partner != nullptr ? *base.partner : absent;
    add(base.imported && base.partner != nullptr ? fresh.key : base.key, base, fresh);
  }
  for (PooledCase& fresh : pooled[1]) {
    if (fresh.partner == nullptr) add(fresh.key, absent, fresh);
  }
  const std::vector<Judgement> judgements = judge_timings(timings, tolerance_percent);
  for (std::size_t i = 0; i < judged.size(); ++i)
    comparison.cases[judged[i]].judgement = judgements[i];
  return comparison;
}

}  // namespace moebench
