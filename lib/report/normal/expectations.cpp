#include "report/normal/expectations.hpp"

#include <algorithm>
#include <cmath>

#include "base/units.hpp"

namespace moebench {
namespace {

bool is_far_below(const ExpectedCase& expected) {
  const StoredCase& stored = expected.stored;
  // Sound clusters differ by this much in latency, and MoE libraries by far more than NCCL's
  // releases do.
  const double slack_us = stored.one->key.nodes > 1 ? 100 : 30;
  const double leeway = stored.call ? 1 : 2;
  return stored.one->median_us() >
         leeway * (std::max(2 * expected.time.us, 1.2 * expected.time.high) + slack_us);
}

/// By size. Of the back ends, the fastest stands for the hardware.
using Sweep = std::map<std::uint64_t, const ExpectedCase*>;

std::vector<Sweep> sweeps_of(const Expectations& expected) {
  std::map<std::tuple<std::string, int, int, std::string, Texts>, Sweep> sweeps;
  for (const auto& [one, expectation] : expected.cases) {
    const CaseKey& key = one->key;
    Texts axes = key.axes;
    for (const char* axis : {keys::tokens, keys::in_place, keys::graph, keys::mode})
      axes.erase(axis);
    const ExpectedCase*& fastest =
        sweeps[{key.op, key.ranks, key.nodes, key.dtype, axes}][key.size_bytes];
    if (fastest == nullptr || expectation.percent() > fastest->percent()) fastest = &expectation;
  }
  return mapped(sweeps, [](const auto& entry) { return entry.second; });
}

void find_slow_sweeps(Expectations& expected) {
  for (const Sweep& sweep : sweeps_of(expected)) {
    expected.final_percents.push_back(sweep.rbegin()->second->percent());
    SlowSweep slow;
    for (const auto& [size, one] : sweep) {
      slow.cases.push_back(*one);
      if (!is_far_below(*one)) slow.cases.clear();
    }
    slow.at_every_size = slow.cases.size() == sweep.size();
    if (!slow.cases.empty()) expected.slow.push_back(std::move(slow));
  }
  std::ranges::stable_sort(expected.slow, {},
                           [](const SlowSweep& slow) { return slow.cases.back().percent(); });
}

std::string size_of_case(const ExpectedCase& expected) {
  const StoredCase& stored = expected.stored;
  return stored.call ? format_bytes(stored.one->key.size_bytes)
                     : counted(stored.exchange.tokens, "token");
}

std::string describe_slow(const SlowSweep& slow) {
  const ExpectedCase& largest = slow.cases.back();
  const Case& one = *largest.stored.one;
  const std::string hosts = one.key.axis(keys::hosts);
  const std::string figures =
      largest.stored.call ? fmt::format("reaches {} GB/s of bus bandwidth where {} is expected",
                                        rate_cell(one.busbw_gbs()).text,
                                        rate_cell(one.busbw_gbs() * 100 / largest.percent()).text)
                          : fmt::format("takes {} where the best library takes {}",
                                        format_us(one.median_us()), format_us(largest.time.us));
  return fmt::format(
      "{} on {} of {} is slow {}. At {} it {} ({:.0f}%).", one.key.op,
      counted(one.key.ranks, "rank"), hosts.empty() ? counted(one.key.nodes, "node") : hosts,
      slow.at_every_size ? "at every size" : "from " + size_of_case(slow.cases.front()) + " on",
      size_of_case(largest), figures, largest.percent());
}

std::string hardware_of(const Expectations& expected, const System& system) {
  const bool crosses = std::ranges::any_of(
      expected.cases, [](const auto& entry) { return entry.first->key.nodes > 1; });
  return system.name +
         (crosses ? fmt::format(" with {:g} GB/s of network for each GPU", system.network_GBps)
                  : "");
}

}  // namespace

const Estimate& Expectations::of(const Case& one) const {
  static const Estimate none;
  const auto found = cases.find(&one);
  return found != cases.end() ? found->second.time : none;
}

Expectations expectations_of(const Run& run, const std::optional<System>& given) {
  Expectations expected{given ? given : system_of(run),
                        !given && !run.environment.contains(keys::system)};
  for (const StoredCase& stored : predictable_cases(run, expected.system.value_or(System()))) {
    if (stored.one->traits.gpu_memory && run.marks().empty()) expected.gpu = gpu_of(run);
    if (!expected.system) continue;
    Estimate time = expected_time(stored, *expected.system);
    // A log may hold a million cases, and no report quotes these.
    time.extrapolation = {};
    if (!std::isnan(time.us) && stored.one->median_us() > 0)
      expected.cases[stored.one] = {stored, std::move(time)};
  }
  // Times that are no speeds say nothing of the hardware.
  if (run.marks().empty()) find_slow_sweeps(expected);
  return expected;
}

void report_slow(const Run& run, const Expectations& expected, Document& document) {
  if (expected.slow.empty() || !expected.system) return;
  const System& system = *expected.system;
  const SlowSweep& slowest = expected.slow.front();
  const std::string how_many = expected.slow.size() == expected.final_percents.size()
                                   ? "this run is"
                                   : fmt::format("{} of {} {}", expected.slow.size(),
                                                 counted(expected.final_percents.size(), "sweep"),
                                                 expected.slow.size() == 1 ? "is" : "are");
  document.paragraph(fmt::format(
      "SLOW: {} far below what {} should do{}. {} {}", how_many, hardware_of(expected, system),
      expected.guessed ? " (a guess from the GPU's name; --system names other hardware)" : "",
      describe_slow(slowest), join(likely_causes(run, system, slowest.cases.back().stored), " ")));
  document.list(mapped(std::span(expected.slow).subspan(1), describe_slow), 4);
}

void report_normal(const Expectations& expected, Document& document) {
  if (!expected.system) {
    if (expected.gpu.empty()) return;
    document.paragraph(fmt::format(
        "The speed was not judged: '{}' does not tell the system. Name it with --system.",
        excerpt(expected.gpu)));
  } else if (expected.cases.empty()) {
    if (expected.guessed) return;
    document.paragraph(fmt::format(
        "The speed was not judged against {}: that needs collectives, dispatches or combines on "
        "GPUs, among a known count of ranks and of real nodes.",
        expected.system->name));
  } else if (expected.slow.empty() && !expected.final_percents.empty()) {
    const Distribution percents(expected.final_percents);
    document.paragraph(
        fmt::format("Nothing is far below what {} should do. The largest sizes reach {:.0f}%{} of "
                    "the expected speed.",
                    hardware_of(expected, *expected.system), percents.min(),
                    percents.size() > 1 ? fmt::format(" to {:.0f}%", percents.max()) : ""));
  }
}

}  // namespace moebench
