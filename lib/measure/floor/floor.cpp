#include "measure/floor/floor.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "record/keys.hpp"

namespace moebench {

Floor::Floor(const Experiment& experiment, Cache cache, Ranks& ranks, bool whole_hosts,
             Probes& probes)
    : ranks_(ranks), probes_(probes), split_(experiment.colour.has_value()) {
  double steps = 0;
  for (const Candidate& candidate : experiment.candidates)
    steps = std::max(steps, static_cast<double>(candidate.steps.size()));
  ranks.max({&steps, 1});
  const bool pairs = whole_hosts && probes.can_pair();
  for (std::size_t step = 0; step < static_cast<std::size_t>(steps); ++step) {
    Demand demand;
    double turns = 0;
    for (const Candidate& candidate : experiment.candidates) {
      if (!candidate.skip_reason.empty() || step >= candidate.steps.size()) continue;
      const Demand& own = candidate.steps[step].demand;
      if (own.read_bytes + own.written_bytes == 0 && !own.waits_for_all) continue;
      demand = own;
      ++turns;
    }
    const auto batch = static_cast<double>(experiment.batch);
    std::array most{batch * demand.read_bytes,        batch * demand.written_bytes,
                    batch * demand.core_bytes,        demand.in_place ? 1.0 : 0.0,
                    demand.waits_for_all ? 1.0 : 0.0, turns};
    ranks.max(most);
    const auto whole = [&](std::size_t i) { return static_cast<std::size_t>(std::ceil(most[i])); };
    // Only fresh inputs are known to start in their owner's core.
    steps_.push_back({.mix = {whole(0), whole(1), most[3] > 0, whole(5), turns > 0},
                      .core_bytes = pairs && cache == Cache::fresh ? whole(2) : 0,
                      .signals = pairs && most[4] > 0});
  }
}

void Floor::measure() {
  Mix largest{.active = false};
  for (Step& step : steps_) {
    const std::size_t bytes = step.mix.read_bytes + step.mix.written_bytes;
    if (bytes > 0) probes_.memory(ranks_, step.mix, step.mixed);
    if (bytes > largest.read_bytes) largest = {bytes, 0, false, 1, step.mix.active};
    if (step.core_bytes > 0) probes_.lines(ranks_, step.core_bytes, step.lines);
  }
  if (std::ranges::any_of(steps_, &Step::signals)) {
    const double now = probes_.flag_us(ranks_, !split_);
    flag_us_ = flag_us_ > 0 ? std::min(flag_us_, now) : now;
  }
  // No floor rests on these, so once is enough.
  const std::size_t bytes = largest.read_bytes;
  if (bytes == 0 || read_.bytes_a_us > 0) return;
  probes_.memory(ranks_, largest, read_);
  probes_.memory(ranks_, {0, bytes, false, 1, largest.active}, write_);
  probes_.memory(ranks_, {bytes / 2 + 1, bytes / 2 + 1, false, 1, largest.active}, copy_);
}

void Floor::describe(Facts& facts) const {
  if (read_.bytes_a_us == 0) return;
  facts[keys::memory_read_GBs] = read_.bytes_a_us / 1e3;
  facts[keys::memory_write_GBs] = write_.bytes_a_us / 1e3;
  facts[keys::memory_copy_GBs] = copy_.bytes_a_us / 2e3;
}

void Floor::describe(Facts& facts, std::size_t step, const Demand& demand) const {
  const auto time_at = [&](const Rate& rate, const char* key, double bytes) {
    if (bytes == 0 || rate.bytes_a_us == 0) return 0.0;
    facts[key] = rate.bytes_a_us / 1e3;
    return bytes / rate.bytes_a_us;
  };
  const double memory_us =
      time_at(steps_[step].mixed, keys::memory_mixed_GBs, demand.read_bytes + demand.written_bytes);
  // A flag brings its own line along.
  const double flag_us = demand.waits_for_all ? flag_us_ : 0;
  if (flag_us > 0) facts[keys::flag_us] = flag_us;
  const double between_cores_us =
      flag_us +
      time_at(steps_[step].lines, keys::core_to_core_GBs,
              std::max(0.0, demand.core_bytes - (flag_us > 0 ? double{cache_line_bytes} : 0)));
  const double floor = std::max({memory_us, between_cores_us, demand.link_us});
  if (floor > 0 && !std::isnan(demand.link_us)) facts[keys::floor_us] = floor;
}

}  // namespace moebench
