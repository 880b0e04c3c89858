#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/marks.hpp"
#include "base/statistics.hpp"
#include "record/case.hpp"
#include "record/ranges.hpp"

namespace moebench {

/// A series over all ranks of a case.
struct ReducedSeries {
  /// Fold::slowest: each sample's largest value. Fold::each: all values, rank after rank.
  std::vector<double> values;
  /// Fold::each: the ranks, and how many values each has.
  std::vector<std::pair<int, std::size_t>> ranks;
  /// Over the ranks, of a rank's mean.
  double largest_mean = no_value;
  double sum_of_means = 0;
};

/// A case over all its ranks.
struct Case {
  CaseKey key;
  std::int64_t order = 0;
  Status status = Status::ok;
  std::string note;
  Facts facts;
  std::map<std::string, ReducedSeries> series;
  /// The rank with the highest median time, or -1.
  int slowest_rank = -1;
  RecordedTraits traits;

  /// NaN, or empty, where the case has none of that name.
  double fact(const std::string& name) const { return value_or(facts, name, no_value); }
  const ReducedSeries& find(const std::string& name) const;
  Distribution values(const std::string& name = keys::time_us) const {
    return Distribution(find(name).values);
  }
  /// The mean over samples and over the case's ranks.
  double mean_per_rank(const std::string& name) const;
  /// An axis that holds a whole number; -1 where it does not apply.
  std::int64_t number(const std::string& axis) const;

  double bytes() const { return static_cast<double>(key.size_bytes); }
  double median_us() const { return values().median(); }
  /// `moved` bytes over the median time.
  double rate_gbs(double moved) const { return moved / median_us() / 1e3; }
  double algbw_gbs() const { return key.size_bytes > 0 ? rate_gbs(bytes()) : no_value; }
  double busbw_gbs() const { return algbw_gbs() * fact(keys::bus_factor); }
  double limit_percent() const { return 100 * fact(keys::floor_us) / median_us(); }
};

/// Where a rank ran.
struct RankPlace {
  std::string host;
  int node = 0;
  std::string cpus;
  std::string numa;
  std::string machine;
  bool cores_shared = false;
  /// The name and bus id of the GPU that it used, if any.
  std::string gpu;
  /// As the keys of these names; empty if unknown.
  std::string switches;
  std::string nic;
};

/// A run, reduced over its ranks.
struct Run {
  std::filesystem::path path;
  int ranks = 0;
  /// Of the first rank that could be read.
  Texts environment;
  std::map<int, RankPlace> places;
  /// In the order of the plan.
  std::vector<Case> cases;
  /// Rank files that are missing or unreadable.
  std::vector<std::string> problems;
  /// The order of the first case that a rank planned and did not finish: what the run was doing
  /// when it ended.
  std::optional<std::int64_t> first_unfinished;

  /// Empty where the environment lacks it.
  std::string setting(const std::string& name) const { return value_or(environment, name); }
  bool cores_shared() const;
  bool imported() const { return environment.contains(keys::imported); }
  Marks marks() const { return marks_in(environment); }
};

/// Throws InputError if no rank of it can be read.
Run load_run(const std::filesystem::path& path);

/// The same for ranks that are in no file: `produce` passes each one to its argument.
using RankSink = std::function<void(const RankRecord&)>;
Run reduce_ranks(const std::function<void(const RankSink&)>& produce);

/// Stores a whole run as summary.h5, for readers that would otherwise repeat the reduction.
void store_reduced(Run run);

using Cases = std::vector<const Case*>;

/// Splits cases by a label, keeping the order in which labels first appear.
template <class LabelOf>
auto group_by(const Cases& cases, const LabelOf& label_of) {
  using Label = std::decay_t<std::invoke_result_t<LabelOf, const Case&>>;
  std::vector<std::pair<Label, Cases>> groups;
  std::map<Label, std::size_t> indices;
  for (const Case* one : cases) {
    const auto [entry, added] = indices.emplace(std::invoke(label_of, *one), groups.size());
    if (added) groups.emplace_back(entry->first, Cases());
    groups[entry->second].second.push_back(one);
  }
  return groups;
}

std::vector<std::pair<std::string, Cases>> by_backend(const Cases& cases);
Cases with_op(const Cases& cases, std::string_view op);
/// The first case of that back end, or else an empty one, whose figures are all NaN.
const Case& case_on(const Cases& cases, std::string_view backend);

}  // namespace moebench
