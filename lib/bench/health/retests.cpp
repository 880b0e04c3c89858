#include <algorithm>

#include "base/units.hpp"
#include "bench/health/links.hpp"
#include "diagnose/judge.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

/// One test of a link, as it travels between ranks.
struct Reading {
  int one = 0;
  int other = 0;
  /// A position among the run's back ends.
  int backend = 0;
  /// 0 for the first test.
  int pass = 0;
  std::uint64_t bytes = 0;
  LinkTraits traits;
  double rate = no_value;
  double peak = no_value;
};

int number(const CaseRecord& record, const char* axis) {
  return static_cast<int>(to_integer(record.key.axis(axis)).value_or(0));
}

int backend_named(const Context& context, const std::string& name) {
  const auto& all = context.backends.present;
  const auto named = [&](const auto& backend) { return backend.name() == name; };
  return static_cast<int>(std::find_if(all.begin(), all.end(), named) - all.begin());
}

/// The finished tests in which this rank is the lower one, with the rates that a report will
/// compute: a sample's time is that of the slower rank. Collective.
std::vector<Reading> own_readings(const Context& context, const RankRecord& own) {
  const int rank = context.world.rank();
  std::vector<const CaseRecord*> tests;
  // Each test's times, after their count.
  std::vector<std::vector<double>> times(context.world.size());
  for (const CaseRecord& record : own.cases) {
    if (!is_link_test(record.key) || !record.series.contains(keys::time_us)) continue;
    if (number(record, "src") == rank) {
      tests.push_back(&record);
      continue;
    }
    const std::vector<double>& values = record.series.at(keys::time_us).values;
    std::vector<double>& list = times[number(record, "src")];
    list.push_back(static_cast<double>(values.size()));
    list.insert(list.end(), values.begin(), values.end());
  }
  times = context.world.exchange(times);

  std::vector<std::size_t> next(times.size());
  std::vector<Reading> readings;
  for (const CaseRecord* record : tests) {
    const int peer = number(*record, "dst");
    std::vector<double> slowest = record->series.at(keys::time_us).values;
    const auto count = static_cast<std::size_t>(times[peer].at(next[peer]++));
    for (std::size_t i = 0; i < std::min(count, slowest.size()); ++i)
      slowest[i] = std::max(slowest[i], times[peer].at(next[peer] + i));
    next[peer] += count;
    const std::uint64_t bytes = record->key.size_bytes;
    const double kilobytes = static_cast<double>(bytes) / 1e3;
    const Distribution all(slowest);
    readings.push_back({rank, peer, backend_named(context, record->key.backend),
                        number(*record, keys::retest), bytes, LinkTraits::from(record->facts),
                        kilobytes / all.median(), kilobytes / all.min()});
  }
  return readings;
}

std::vector<Reading> choose(const Context& context,
                            const std::vector<std::vector<Reading>>& readings) {
  LinkCollector collector;
  int passes = 0;
  for (const std::vector<Reading>& of_rank : readings) {
    for (const Reading& test : of_rank) {
      passes = std::max(passes, test.pass);
      collector.add({context.backends.present.at(test.backend).name(), test.bytes, test.traits},
                    {.one = test.one, .other = test.other, .rate = test.rate, .peak = test.peak},
                    test.pass > 0);
    }
  }
  if (passes >= most_retests) return {};
  Fabric fabric;
  collector.finish(fabric);
  std::vector<Reading> chosen;
  for (const auto& [kind, group] : fabric.groups) {
    for (const std::size_t i : next_retests(group)) {
      chosen.push_back({group.links[i].one, group.links[i].other,
                        backend_named(context, kind.backend), passes + 1, kind.size_bytes});
    }
  }
  return chosen;
}

}  // namespace

std::vector<Experiment> plan_retests(const Context& context, const RankRecord& own) {
  const int rank = context.world.rank();
  std::vector<std::vector<Reading>> lists(context.world.size());
  lists[0] = own_readings(context, own);
  const std::vector<Reading> chosen = choose(context, context.world.exchange(lists));
  const std::string bytes = context.world.broadcast(
      {reinterpret_cast<const char*>(chosen.data()), chosen.size() * sizeof(Reading)}, 0);
  if (bytes.empty()) return {};

  const LinkPlanner planner(context);
  std::vector<Experiment> experiments;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Reading)) {
    Reading test;
    bytes.copy(reinterpret_cast<char*>(&test), sizeof test, at);
    Experiment& experiment = experiments.emplace_back(planner.experiment(
        fmt::format("health retest {} of ranks {} and {}", test.pass, test.one, test.other),
        test.bytes));
    // The same copies have fitted before, and nothing that was measured may be refused now.
    experiment.optional = true;
    if (rank != test.one && rank != test.other) continue;
    CaseRecord& record = planner.add(experiment, context.backends.present[test.backend],
                                     test.one + test.other - rank, test.bytes);
    record.key.axes[keys::retest] = std::to_string(test.pass);
  }
  return experiments;
}

}  // namespace moebench
