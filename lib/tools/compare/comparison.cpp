#include "tools/compare/comparison.hpp"

#include <algorithm>
#include <set>

#include "tools/compare/pairing.hpp"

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

std::set<std::string> part_names(const PooledSides& sides) {
  std::set<std::string> names;
  for (const auto& side : sides) {
    for (const PooledCase& one : side) {
      for (const auto& [name, value] : parts_of(one.key)) names.insert(name);
    }
  }
  return names;
}

/// Buffers on the host and on the GPU are two back ends of MPI.
bool covers(const std::string& ignored, const std::string& part) {
  return ignored == part || (ignored == keys::buffers && part == "backend");
}

PartDifferences ignored_between(const CaseKey& base, const CaseKey& fresh,
                                std::span<const std::string> ignored) {
  if (ignored.empty()) return {};
  PartDifferences differences = differing_parts(parts_of(base), parts_of(fresh));
  std::erase_if(differences, [&](const auto& entry) {
    return std::ranges::none_of(ignored, [&](auto& name) { return covers(name, entry.first); });
  });
  return differences;
}

void require_effect(const std::string& ignored, const PooledSides& sides,
                    const Comparison& comparison) {
  if (std::ranges::count(comparison.pooled, ignored) > 0) return;
  for (const CaseComparison& one : comparison.cases) {
    for (const auto& [part, values] : one.across) {
      if (covers(ignored, part)) return;
    }
  }
  std::set<std::string> names = part_names(sides);
  names.insert(comparison.pooled.begin(), comparison.pooled.end());
  if (std::ranges::none_of(names, [&](auto& part) { return covers(ignored, part); })) {
    throw InputError("--ignore: no case has the axis '{}'; choose from {}", excerpt(ignored),
                     one_line(join(std::vector(names.begin(), names.end()), ", ")));
  }
  // Otherwise it helps more to hear what else differs.
  if (comparison.status() != ExitStatus::bad_input) {
    throw InputError("--ignore {} has no effect, since it lets no more cases meet; leave it out",
                     excerpt(ignored));
  }
}

bool ran(const SideCase& side) { return side.status && side.status != Status::skipped; }

}  // namespace

bool has_imports(const RunSides& sides) {
  return std::ranges::any_of(sides[0], &Run::imported) ||
         std::ranges::any_of(sides[1], &Run::imported);
}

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
    if (state.places.empty()) continue;
    const std::size_t more = state.places.size() - 1;
    notes.back() += fmt::format(", with {}{}", state.places[0],
                                more > 0 ? fmt::format(" and {} more", more) : "");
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

Comparison compare_runs(const RunSides& sides, double tolerance_percent,
                        const std::vector<std::string>& ignored) {
  require_one_kind(sides);
  Comparison comparison{.tolerance_percent = tolerance_percent,
                        .ignored = ignored,
                        .pooled = axes_to_pool(sides, ignored)};
  PooledSides pooled{pool_runs(sides[0], comparison.pooled),
                     pool_runs(sides[1], comparison.pooled)};
  const std::set<std::string> unstated = pair_up(pooled, ignored);
  comparison.unstated.assign(unstated.begin(), unstated.end());
  for (const Run& run : sides[1]) comparison.lacks_ranks |= !run.problems.empty();

  std::vector<TimingPair> timings;
  std::vector<std::size_t> judged;
  const PooledCase absent;
  const auto add = [&](const CaseKey& key, const PooledCase& base, const PooledCase& fresh,
                       const PartDifferences& across) {
    if (!ran(base.state) && !ran(fresh.state)) return;
    if (base.state.runs > 0 && fresh.state.runs > 0 && fresh.state.status != Status::wrong) {
      judged.push_back(comparison.cases.size());
      timings.push_back({base.timings, fresh.timings});
    }
    comparison.cases.push_back({key, {base.state, fresh.state}, std::nullopt, across});
  };
  for (const PooledCase& base : pooled[0]) {
    if (base.partners.empty()) add(base.key, base, absent, {});
    for (const PooledCase* fresh : base.partners) {
      const PartDifferences across = ignored_between(base.key, fresh->key, ignored);
      add(base.imported && across.empty() ? fresh->key : base.key, base, *fresh, across);
    }
  }
  for (const PooledCase& fresh : pooled[1]) {
    if (fresh.partners.empty()) add(fresh.key, absent, fresh, {});
  }
  const std::vector<Judgement> judgements = judge_timings(timings, tolerance_percent);
  for (std::size_t i = 0; i < judged.size(); ++i)
    comparison.cases[judged[i]].judgement = judgements[i];
  for (const std::string& name : ignored) require_effect(name, pooled, comparison);
  return comparison;
}

}  // namespace moebench
