#include "record/run.hpp"

#include <algorithm>
#include <climits>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/files.hpp"
#include "base/random.hpp"
#include "base/units.hpp"
#include "record/rank_file.hpp"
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
        environment[keys::host],
        static_cast<int>(to_integer(environment[keys::node]).value_or(0)),
        environment[keys::cpus],
        environment[keys::numa],
        environment[keys::machine],
        environment[keys::cores_shared] == "1",
        std::string(trim(environment[keys::gpu_name] + " " + environment[keys::gpu_bus_id])),
        record.setting(keys::switches),
        record.setting(keys::nic)};
    add_cases(record);
  }

  /// Without the rank's place, which is in its plan.
  void add_cases(RankRecord& record) {
    present_.insert(record.rank);
    for (CaseRecord& one : record.cases) {
      if (run_.places.empty()) {
        run_.ranks = std::max(run_.ranks, one.key.ranks);
        for (const Mark* mark : marks_in(one.key.axes)) run_.environment[mark->key] = "1";
      }
      add_case(one, record.rank);
    }
  }

  const std::map<int, RankPlace>& places() const { return run_.places; }

  Run finish(std::vector<std::string> problems) {
    run_.problems = std::move(problems);
    note_missing_ranks();
    for (std::size_t i = 0; i < run_.cases.size(); ++i) {
      Case& all = run_.cases[i];
      if (progress_[i].awaited <= 0 || all.status == Status::skipped) continue;
      // The slowest rank may be among the missing, so no time can be given.
      all.series.clear();
      all.slowest_rank = -1;
      if (all.status == Status::wrong) continue;
      all.status = Status::incomplete;
      all.note = fmt::format("{} did not finish it", counted(progress_[i].awaited, "rank"));
    }
    indices_ = {};
    sort_by_order(run_.cases);
    return std::move(run_);
  }

 private:
  struct Progress {
    int awaited = 0;
    double slowest_median = -1;
  };

  std::size_t index_of(CaseRecord& one) {
    const std::uint64_t hash = hash_of(one.key);
    for (auto [entry, end] = indices_.equal_range(hash); entry != end; ++entry) {
      if (run_.cases[entry->second].key == one.key) return entry->second;
    }
    indices_.emplace(hash, run_.cases.size());
    const RecordedTraits traits = traits_of(one);
    run_.cases.push_back({.key = std::move(one.key),
                          .order = one.order,
                          .status = one.status,
                          .note = one.note,
                          .traits = traits});
    progress_.push_back({one.participants});
    return run_.cases.size() - 1;
  }

  void add_case(CaseRecord& one, int rank) {
    const std::size_t index = index_of(one);
    Case& all = run_.cases[index];
    Progress& progress = progress_[index];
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
    --progress.awaited;
    fold_facts(all.facts, std::move(one.facts));
    for (const auto& [name, series] : one.series) fold_series(all.series[name], series, rank);
    if (imported) {
      const double slowest = all.fact(keys::slowest_rank);
      if (slowest >= 0 && slowest <= INT_MAX) all.slowest_rank = static_cast<int>(slowest);
      return;
    }
    const std::vector<double>& times = one.series[keys::time_us].values;
    // A median above the highest so far needs half of the times above it, which is quick to count.
    const auto above = std::count_if(times.begin(), times.end(), [&](double time) {
      return !(time <= progress.slowest_median);
    });
    if (2 * static_cast<std::size_t>(above) < times.size()) return;
    const double median = Distribution(times).median();
    if (median > progress.slowest_median) {
      progress.slowest_median = median;
      all.slowest_rank = rank;
    }
  }

  void note_missing_ranks() {
    std::vector<std::string> gaps;
    for (int next = 0; next < run_.ranks;) {
      const auto present = present_.lower_bound(next);
      const int last =
          (present == present_.end() ? run_.ranks : std::min(*present, run_.ranks)) - 1;
      if (last >= next)
        gaps.push_back(last == next ? std::to_string(next) : fmt::format("{}-{}", next, last));
      next = std::max(next, last) + 1;
    }
    if (gaps.empty()) return;
    run_.problems.push_back(
        fmt::format("raw/ has no readable file of rank {}; if nodes do not share the folder, "
                    "copy their files into it and run 'moebench report'",
                    join(gaps, ",")));
  }

  Run run_;
  std::set<int> present_;
  std::vector<Progress> progress_;
  std::unordered_multimap<std::uint64_t, std::size_t> indices_;
};

/// Fletcher's sums over the files' 64-bit words, which NumPy computes as fast as it can read. Both
/// are modulo 2^64, and each file is padded with zeros.
std::string checksum_of_files(const Run& run) {
  std::uint64_t sum = 0, sum_of_sums = 0;
  for (const auto& [rank, place] : run.places) {
    const std::string bytes = read_bytes(rank_path(run.path, rank, ".h5"), 16 * gib);
    for (std::size_t at = 0; at < bytes.size(); at += sizeof sum) {
      std::uint64_t word = 0;
      bytes.copy(reinterpret_cast<char*>(&word), sizeof word, at);
      sum_of_sums += sum += word;
    }
  }
  return fmt::format("{} {}", sum, sum_of_sums);
}

}  // namespace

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

bool Run::cores_shared() const {
  return std::ranges::any_of(places, [](const auto& entry) { return entry.second.cores_shared; });
}

Run load_run(const std::filesystem::path& path) {
  // Any file may be the foreign one, so each run is reduced and the one with most files is kept.
  std::map<std::string, Reducer> runs;
  // Journals whose plans are damaged, and so do not say of which run they are.
  std::vector<RankRecord> unplanned;
  std::vector<std::string> problems = for_each_rank(path, [&](RankRecord&& record) {
    if (record.ranks == 0) return unplanned.push_back(std::move(record));
    Reducer& reducer = runs[record.setting(keys::run_id)];
    reducer.add(std::move(record));
  });
  if (runs.empty() && unplanned.empty()) throw InputError("{}", problems.front());
  const auto claim = [](const auto& entry) {
    return std::pair(entry.second.places().size(), -entry.second.places().begin()->first);
  };
  Reducer& main = runs.empty() ? runs[""] : std::ranges::max_element(runs, {}, claim)->second;
  for (RankRecord& record : unplanned) main.add_cases(record);
  for (const auto& [id, other] : runs) {
    if (&other == &main) continue;
    for (const auto& [rank, place] : other.places()) {
      problems.push_back(
          fmt::format("{}: the file of rank {} is from another run than that of rank {}; put the "
                      "right one back",
                      rank_path(path, rank, ".h5").string(), rank, main.places().begin()->first));
    }
  }
  Run run = main.finish(std::move(problems));
  run.path = path;
  return run;
}

Run reduce_ranks(const std::function<void(const RankSink&)>& produce) {
  Reducer reducer;
  produce([&](const RankRecord& record) { reducer.add(RankRecord(record)); });
  return reducer.finish({});
}

void store_reduced(Run run) try {
  // An import has nothing to reduce, and so many cases are pairs of ranks, which reduce little: the
  // file would double a report's memory and save its reader no time.
  constexpr std::size_t most_cases = 50'000;
  if (run.imported() || run.cases.size() > most_cases || !run.problems.empty()) return;
  RankRecord reduced{.ranks = run.ranks,
                     .environment = {{keys::rank_files, checksum_of_files(run)}}};
  for (Case& one : run.cases) {
    one.facts[keys::slowest_rank] = one.slowest_rank;
    reduced.cases.push_back(
        {std::move(one.key), one.order, 1, one.status, one.note, std::move(one.facts)});
    for (auto& [name, series] : one.series)
      reduced.cases.back().series[name].values = std::move(series.values);
  }
  write_rank_file(run.path / "summary.h5", reduced);
} catch (const Error&) {
  // A rank has only a journal, or the disk is full. Readers then reduce the rank files themselves.
  return;
}

std::vector<std::pair<std::string, Cases>> by_backend(const Cases& cases) {
  return group_by(cases, [](const Case& one) { return one.key.backend; });
}

Cases with_op(const Cases& cases, std::string_view op) {
  return filtered(cases, [&](const Case* one) { return one->key.op == op; });
}

const Case& case_on(const Cases& cases, std::string_view backend) {
  static const Case none;
  const auto found =
      std::ranges::find(cases, backend, [](const Case* one) { return one->key.backend; });
  return found == cases.end() ? none : **found;
}

}  // namespace moebench
