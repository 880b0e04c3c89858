#include "tools/compare/pooling.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace moebench {
namespace {

/// What an import adds to keep its tests apart, and what else names a place.
constexpr std::array import_labels{keys::hosts, keys::log, keys::repeat};
constexpr std::array other_places{keys::src, keys::dst, keys::node, keys::group};

std::unordered_set<std::string> values_along(std::span<const Run> runs, const std::string& axis) {
  std::unordered_set<std::string> values;
  for (const Run& run : runs) {
    for (const Case& one : run.cases) values.insert(one.key.axis(axis));
  }
  values.erase("");
  return values;
}

/// Empty unless both ends are ranks whose nodes are known.
std::string kind_of_link(const Run& run, const Case& one) {
  const auto source = run.places.find(static_cast<int>(one.number(keys::src)));
  const auto target = run.places.find(static_cast<int>(one.number(keys::dst)));
  if (run.imported() || source == run.places.end() || target == run.places.end()) return "";
  return source->second.node == target->second.node ? "node" : "network";
}

/// Takes the `pooled` axes out of the key, and returns them as "hosts=a,b log=x".
std::string take_place(CaseKey& key, std::span<const std::string> pooled) {
  std::vector<std::string> words;
  for (const std::string& axis : pooled) {
    if (const auto taken = key.axes.extract(axis)) words.push_back(axis + '=' + taken.mapped());
  }
  return join(words, " ");
}

CaseKey comparable_key(CaseKey key) {
  // Only `suite` has this axis. Every run's level shows in its environment.
  key.axes.erase(keys::thread_level);
  // A run that names no layout or route has these.
  if (key.axis(keys::layout) == "expert") key.axes.erase(keys::layout);
  if (key.axis(keys::route) == "alltoall") key.axes.erase(keys::route);
  return key;
}

void add_status(SideCase& state, const Case& one, const std::string& place) {
  if (!state.status || state.status == Status::skipped ||
      (one.status != Status::skipped && one.status > state.status)) {
    state = {one.status, one.note};
  }
  if (one.status != Status::ok && one.status == state.status && !place.empty())
    state.places.push_back(place);
}

/// One timing for each run, whose samples are its places. A few bad links are then outliers, and
/// do not hide a change in all the others.
std::vector<Timing> places_as_samples(const std::vector<Timing>& places) {
  std::map<std::size_t, std::vector<Timing>> runs;
  for (const Timing& place : places) runs[place.run].push_back(place);
  return mapped(runs, [](const auto& entry) {
    const auto& [run, all] = entry;
    return all.size() == 1 ? all[0] : summarise_times(mapped(all, &Timing::median), run);
  });
}

}  // namespace

std::vector<std::string> axes_to_pool(const RunSides& sides, std::span<const std::string> ignored) {
  std::vector<std::string> pooled;
  const auto consider = [&](const std::string& axis, bool label) {
    const bool asked = std::ranges::count(ignored, axis) > 0;
    if (!asked && !label) return;
    const auto base = values_along(sides[0], axis);
    const auto fresh = values_along(sides[1], axis);
    if (base.empty() && fresh.empty()) return;
    if (asked || std::ranges::none_of(base, [&](auto& value) { return fresh.contains(value); }))
      pooled.push_back(axis);
  };
  for (const char* axis : import_labels) consider(axis, true);
  for (const char* axis : other_places) consider(axis, false);
  return pooled;
}

std::vector<PooledCase> pool_runs(std::span<const Run> runs, std::span<const std::string> pooled) {
  const bool by_link =
      std::ranges::count(pooled, keys::src) + std::ranges::count(pooled, keys::dst) > 0;
  std::vector<PooledCase> all;
  std::unordered_map<std::string, std::size_t> indices;
  const bool only_repeats = std::ranges::all_of(
      pooled, [](const std::string& axis) { return axis == keys::log || axis == keys::repeat; });
  std::map<std::pair<const Run*, std::string>, std::size_t> repeats;
  for (const Run& run : runs) {
    const bool imported = run.imported();
    for (const Case& one : run.cases) {
      // A node's state has no time to compare.
      if (one.key.axes.contains(keys::moment)) continue;
      CaseKey key = comparable_key(one.key);
      const std::string place = take_place(key, pooled);
      if (const std::string kind = by_link ? kind_of_link(run, one) : ""; !kind.empty())
        key.axes[link_axis] = kind;
      const auto [entry, added] = indices.emplace(key.describe(), all.size());
      if (added)
        all.push_back({std::move(key), one.key.axis(keys::thread_level), {}, {}, imported});
      PooledCase& into = all[entry->second];
      add_status(into.state, one, place);
      if (one.status != Status::ok) continue;
      const std::size_t repeat =
          repeats.insert({{&run, only_repeats ? place : ""}, repeats.size()}).first->second;
      const Timing timing = summarise_times(one.find(keys::time_us).values, repeat);
      if (timing.samples > 0) into.timings.push_back(timing);
    }
  }
  for (PooledCase& one : all) {
    one.state.measurements = one.timings.size();
    if (!only_repeats) one.timings = places_as_samples(one.timings);
    one.state.runs = one.timings.size();
    for (const Timing& timing : one.timings) one.state.samples += timing.samples;
    one.state.median_us = median_of_runs(one.timings);
  }
  return all;
}

}  // namespace moebench
