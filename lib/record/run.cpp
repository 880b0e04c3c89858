#include "record/run.hpp"

#include <algorithm>
#include <climits>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/random.hpp"
#include "base/units.hpp"
#include "record/run_directory.hpp"

namespace moebench {
namespace {

void fold_series(ReducedSeries& all, const Series& one, int rank) {
  if (one.values.empty()) return;
  const double mean = std::accumulate(one.values.begin(), one.values.end(), 0.0) /
                      static_cast<double>(one.values.size());
  all.sum_of_means += mean;
  if (!(all.largest_mean >= mean)) all.largest_mean = mean;
  if (one.fold == Fold::each) {
    all.values.insert(all.values.end(), one.values.begin(), one.values.end());
    all.ranks.emplace_back(rank, one.values.size());
    return;
  }
  const std::size_t common = std::min(all.values.size(), one.values.size());
  for (std::size_t i = 0; i < common; ++i) all.values[i] = std::max(all.values[i], one.values[i]);
  all.values.insert(all.values.end(), one.values.begin() + static_cast<std::ptrdiff_t>(common),
                    one.values.end());
}

void fold_facts(Facts& all, Facts one) {
  if (all.empty()) return all.swap(one);
  // Ranks nearly always have the same facts, so the next one is tried before a search.
  auto next = all.begin();
  for (const auto& [name, value] : one) {
    if (next == all.end() || next->first != name) next = all.emplace(name, value).first;
    next->second = std::max(next->second, value);
    ++next;
  }
}

std::uint64_t hash_of(const CaseKey& key) {
  const std::hash<std::string> text;
  std::uint64_t hash = seed_from(text(key.benchmark), text(key.op), text(key.backend), key.ranks,
                                 key.nodes, text(key.dtype), key.size_bytes);
  for (const auto& [name, value] : key.axes) hash = seed_from(hash, text(name), text(value));
  return hash;
}

/// Stable, and with each case moved only once, since there can be a million.
void sort_by_order(std::vector<Case>& cases) {
  std::vector<std::pair<std::int64_t, std::size_t>> sources;
  sources.reserve(cases.size());
  for (const Case& one : cases) sources.emplace_back(one.order, sources.size());
  std::sort(sources.begin(), sources.end());
  for (std::size_t start = 0; start < cases.size(); ++start) {
    if (sources[start].second == start) continue;
    Case displaced = std::move(cases[start]);
    std::size_t at = start;
    for (; sources[at].second != start; at = std::exchange(sources[at].second, at))
      cases[at] = std::move(cases[sources[at].second]);
    cases[at] = std::move(displaced);
    sources[at].second = at;
  }
}

class Reducer {
 public:
  void add(RankRecord&& record) {
    Texts& environment = record.environment;
    if (run_.places.empty()) {
      run_.ranks = record.ranks;
      run_.environment = environment;
    }
    run_.places[record.rank] = {
        environment["host"],
        static_cast<int>(to_integer(environment["node"]).value_or(0)),
        environment["cpus"],
        environment["numa"],
        environment["machine"],
        environment["cores_shared"] == "1",
        std::string(trim(environment["gpu_name"] + " " + environment["gpu_bus_id"]))};
    for (CaseRecord& one : record.cases) add_case(one, record.rank);
  }

  const std::map<int, RankPlace>& places() const { return run_.places; }

  Run finish(std::vector<std::string> problems) {
    run_.problems = std::move(problems);
    note_missing_ranks();
    for (std::size_t i = 0; i < run_.cases.size(); ++i) {
      Case& all = run_.cases[i];
      if (tallies_[i].awaited <= 0 || all.status == Status::skipped) continue;
      // The slowest rank may be among the missing, so no time can be given.
      all.series.clear();
      all.slowest_rank = -1;
      if (all.status == Status::wrong) continue;
      all.status = Status::incomplete;
      all.note = fmt::format("{} did not finish it", counted(tallies_[i].awaited, "rank"));
    }
    indices_ = {};
    sort_by_order(run_.cases);
    return std::move(run_);
  }

 private:
  struct Tally {
    int awaited = 0;
    double slowest_median = -1;
  };

  std::size_t index_of(CaseRecord& one) {
    const std::uint64_t hash = hash_of(one.key);
    for (auto [entry, end] = indices_.equal_range(hash); entry != end; ++entry) {
      if (run_.cases[entry->second].key == one.key) return entry->second;
    }
    indices_.emplace(hash, run_.cases.size());
    run_.cases.push_back(
        {.key = std::move(one.key), .order = one.order, .status = one.status, .note = one.note});
    tallies_.push_back({one.participants});
    return run_.cases.size() - 1;
  }

  void add_case(CaseRecord& one, int rank) {
    const std::size_t index = index_of(one);
    Case& all = run_.cases[index];
    Tally& tally = tallies_[index];
    // Some notes are one rank's alone.
    if (one.status > all.status || (one.status == all.status && all.note.empty())) {
      all.status = one.status;
      all.note = one.note;
    }
    if (one.status == Status::incomplete)
      run_.first_unfinished = std::min(one.order, run_.first_unfinished.value_or(one.order));
    // An imported case has no participants, and keeps what its log printed before it broke off.
    const bool imported = one.participants == 0;
    if (one.status == Status::skipped || (one.status == Status::incomplete && !imported)) return;
    --tally.awaited;
    fold_facts(all.facts, std::move(one.facts));
    for (const auto& [name, series] : one.series) fold_series(all.series[name], series, rank);
    if (imported) {
      const double slowest = all.fact("slowest_rank");
      if (slowest >= 0 && slowest <= INT_MAX) all.slowest_rank = static_cast<int>(slowest);
      return;
    }
    const std::vector<double>& times = one.series[time_series].values;
    // A median above the highest so far needs half of the times above it, which is quick to count.
    const auto above = std::count_if(times.begin(), times.end(),
                                     [&](double time) { return !(time <= tally.slowest_median); });
    if (2 * static_cast<std::size_t>(above) < times.size()) return;
    const double median = Distribution(times).median();
    if (median > tally.slowest_median) {
      tally.slowest_median = median;
      all.slowest_rank = rank;
    }
  }

  void note_missing_ranks() {
    std::vector<std::string> gaps;
    int next = 0;
    const auto gap_until = [&](int rank) {
      if (rank > next)
        gaps.push_back(rank == next + 1 ? std::to_string(next)
                                        : fmt::format("{}-{}", next, rank - 1));
    };
    for (const auto& [rank, place] : run_.places) {
      if (rank >= run_.ranks) break;
      gap_until(rank);
      next = rank + 1;
    }
    gap_until(run_.ranks);
    if (gaps.empty()) return;
    run_.problems.push_back(
        fmt::format("raw/ has no readable file of rank {}; if nodes do not share the folder, "
                    "copy their files into it and run 'moebench report'",
                    join(gaps, ",")));
  }

  Run run_;
  std::vector<Tally> tallies_;
  std::unordered_multimap<std::uint64_t, std::size_t> indices_;
};

}  // namespace

double Case::fact(const std::string& name) const {
  const auto found = facts.find(name);
  return found == facts.end() ? no_value : found->second;
}

const ReducedSeries& Case::find(const std::string& name) const {
  static const ReducedSeries none;
  const auto found = series.find(name);
  return found == series.end() ? none : found->second;
}

double Case::mean_per_rank(const std::string& name) const {
  return find(name).values.empty() ? no_value : find(name).sum_of_means / key.ranks;
}

std::int64_t Case::number(const std::string& axis) const {
  return to_integer(key.axis(axis)).value_or(-1);
}

Run load_run(const std::filesystem::path& path) {
  // Any file may be the foreign one, so each run is reduced and the one with most files is kept.
  std::map<std::string, Reducer> runs;
  std::vector<std::string> problems = for_each_rank(path, [&](RankRecord&& record) {
    Reducer& reducer = runs[record.environment["run_id"]];
    reducer.add(std::move(record));
  });
  if (runs.empty()) throw InputError("{}", problems.front());
  const auto claim = [](const auto& entry) {
    return std::pair(entry.second.places().size(), -entry.second.places().begin()->first);
  };
  Reducer& main = std::max_element(runs.begin(), runs.end(), [&](const auto& a, const auto& b) {
                    return claim(a) < claim(b);
                  })->second;
  for (const auto& [id, other] : runs) {
    if (&other == &main) continue;
    for (const auto& [rank, place] : other.places()) {
      problems.push_back(
          fmt::format("{}: the file of rank {} is from another run than that of rank {}; put the "
                      "right one back",
                      (path / "raw" / fmt::format("rank{:05}.h5", rank)).string(), rank,
                      main.places().begin()->first));
    }
  }
  Run run = main.finish(std::move(problems));
  run.path = path;
  return run;
}

std::vector<std::pair<std::string, Cases>> group_by(
    const Cases& cases, const std::function<std::string(const Case&)>& label) {
  std::vector<std::pair<std::string, Cases>> groups;
  std::unordered_map<std::string, std::size_t> indices;
  for (const Case* one : cases) {
    const auto [entry, added] = indices.emplace(label(*one), groups.size());
    if (added) groups.emplace_back(entry->first, Cases());
    groups[entry->second].second.push_back(one);
  }
  return groups;
}

std::vector<std::pair<std::string, Cases>> by_backend(const Cases& cases) {
  return group_by(cases, [](const Case& one) { return one.key.backend; });
}

Cases with_op(const Cases& cases, std::string_view op) {
  Cases chosen;
  std::copy_if(cases.begin(), cases.end(), std::back_inserter(chosen),
               [&](const Case* one) { return one->key.op == op; });
  return chosen;
}

}  // namespace moebench
