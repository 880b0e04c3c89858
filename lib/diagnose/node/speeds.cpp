#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "diagnose/node/parts.hpp"

namespace moebench {
namespace {

/// Shares of what like parts reach, below which a part is a suspect and below which it is bad.
struct SlowShares {
  double suspect, bad;
};

/// Sound GPUs of one model differ by some 5%, and processors, with their boosts, by more.
constexpr SlowShares gpu_shares{0.88, 0.8}, cpu_shares{0.8, 0.65};
/// Hosts that take turns on the same cores are one piece of hardware, with one load upon it.
constexpr SlowShares same_cores_shares{0.25, 0.25};

/// Of the maker's figure. A sound GPU gets about two thirds of it in products and four fifths in
/// copies, and DCGM fails an H100's memory at 57%. Half a PCIe link gives 42%.
double least_nominal_share(const std::string& op) {
  return op == "product" ? 0.45 : op == "memory" ? 0.55 : 0.5;
}

/// What is left of a part's own first rate in a burn-in. Every GPU meets its power limit there.
constexpr double least_gpu_sustained = 0.65, least_cpu_sustained = 0.5;

bool is_gpu_test(const PartSpeed& speed) { return speed.part->kind == NodePart::Kind::gpu; }

double rate_at(const Case& test, double microseconds) {
  return 1e6 * test.fact(keys::work) / microseconds;
}

/// The best stretch of the last third, since heat stays and a disturbance passes.
double sustained_rate(const Case& test) {
  const std::span stretches(test.find(keys::burn_in_us).values);
  return rate_at(test, Distribution(stretches.last((stretches.size() + 2) / 3)).min());
}

/// The upper quartile, so that a slow majority cannot pass for the norm.
double usual_rate(const std::vector<PartSpeed*>& alike, double PartSpeed::* rate) {
  const Distribution all = distribution_of(alike, rate);
  return all.size() > 1 ? all.percentile(75) : no_value;
}

void add_if_slow(const PartSpeed& speed, std::vector<Finding>& findings) {
  const Case& test = *speed.test;
  // A fault slows every sample, and noise only some.
  const double best = rate_at(test, test.values().min());
  const SlowShares shares = is_gpu_test(speed)                 ? gpu_shares
                            : test.fact(keys::cpu_sharers) > 1 ? same_cores_shares
                                                               : cpu_shares;
  const bool below_peers = best < shares.suspect * speed.of_peers;
  const bool below_nominal = best < least_nominal_share(test.key.op) * speed.nominal;
  if (!below_peers && !below_nominal) return;

  const bool computes = test.key.op == "product";
  const double expected = below_peers ? speed.of_peers : speed.nominal;
  std::string detail =
      fmt::format("{} reached {}, {:.0f}% of {} {}",
                  computes                  ? "products"
                  : test.key.op == "memory" ? "copies in memory"
                  : test.key.op == "to_gpu" ? "copies from the host"
                                            : "copies to the host",
                  format_part_rate(test, speed.rate), 100 * speed.rate / expected,
                  below_peers ? "like parts'" : "the nominal", format_part_rate(test, expected));
  const double waited = 1 - test.values(keys::cpu_us).median() / test.median_us();
  if (waited > 0.2)
    detail += fmt::format("; other processes took {:.0f}% of its cores' time", 100 * waited);
  Finding found = speed.part->finding(computes                  ? Finding::Kind::slow_compute
                                      : test.key.op == "memory" ? Finding::Kind::slow_memory
                                                                : Finding::Kind::slow_copy,
                                      below_nominal || best < shares.bad * speed.of_peers, detail);
  if (!computes) {
    found.measured_gbs = speed.rate / 1e9;
    found.expected_gbs = expected / 1e9;
  }
  findings.push_back(std::move(found));
}

void add_if_fading(const PartSpeed& speed, std::vector<Finding>& findings) {
  const Case& test = *speed.test;
  const bool gpu = is_gpu_test(speed);
  if (test.key.op != "product" || test.fact(keys::cpu_sharers) > 1) return;
  const double first = rate_at(test, test.values(gpu ? keys::time_us : keys::cpu_us).median());
  const bool fell = speed.sustained < (gpu ? least_gpu_sustained : least_cpu_sustained) * first;
  // One that was slow from the start has been named already.
  const bool fell_behind = gpu && speed.sustained < gpu_shares.bad * speed.sustained_by_peers &&
                           first >= gpu_shares.bad * speed.of_peers;
  if (!fell && !fell_behind) return;
  std::string detail =
      fmt::format("products fell from {} to {} in the burn-in", format_part_rate(test, first),
                  format_part_rate(test, speed.sustained));
  if (fell_behind)
    detail += ", where like parts kept " + format_part_rate(test, speed.sustained_by_peers);
  findings.push_back(speed.part->finding(Finding::Kind::throttled, fell_behind, detail));
}

}  // namespace

std::string format_part_rate(const Case& test, double rate) {
  const bool computes = test.key.op == "product";
  const bool tera = computes && rate >= 1e12;
  const double value = rate / (tera ? 1e12 : 1e9);
  return fmt::format("{:.{}f} {}", value,
                     value >= 100  ? 0
                     : value >= 10 ? 1
                                   : 2,
                     !computes ? "GB/s"
                     : tera    ? "TFLOPS"
                               : "GFLOPS");
}

std::vector<PartSpeed> part_speeds(const Run& run, std::span<const NodePart> parts) {
  std::map<std::string, std::string> processors;
  std::vector<PartSpeed> speeds;
  for (const NodePart& part : parts) {
    if (part.kind == NodePart::Kind::host) processors[part.host] = part.identity("model");
    for (const Case* test : part.tests) {
      const double rate = rate_at(*test, test->median_us());
      if (test->status != Status::ok || !std::isfinite(rate)) continue;
      speeds.push_back({&part, test, rate, sustained_rate(*test)});
    }
  }
  // A simulated or shared GPU has no speed to judge.
  const bool real_gpus = run.marks().empty();
  std::map<std::string, std::vector<PartSpeed*>> groups;
  for (PartSpeed& speed : speeds) {
    const Case& test = *speed.test;
    if (is_gpu_test(speed) && !real_gpus) continue;
    speed.nominal = test.fact(keys::nominal_rate);
    const std::string model =
        is_gpu_test(speed) ? speed.part->identity("model") : processors[speed.part->host];
    groups[fmt::format("{} {} {} {}", test.key.op, test.fact(keys::work), test.fact(keys::threads),
                       model)]
        .push_back(&speed);
  }
  for (const auto& [label, alike] : groups) {
    const double usual = usual_rate(alike, &PartSpeed::rate);
    const double sustained = usual_rate(alike, &PartSpeed::sustained);
    for (PartSpeed* speed : alike) {
      speed->of_peers = usual;
      speed->sustained_by_peers = sustained;
    }
  }
  return speeds;
}

void find_slow_parts(std::span<const PartSpeed> speeds, std::vector<Finding>& findings) {
  std::set<const NodePart*> slow_cores;
  for (const PartSpeed& speed : speeds) {
    const bool marked = is_gpu_test(speed) && !marks_in(speed.test->key.axes).empty();
    // Cores that are slow also copy slowly, which says nothing about their memory.
    if (marked || slow_cores.contains(speed.part)) continue;
    const std::size_t before = findings.size();
    add_if_slow(speed, findings);
    if (findings.size() > before && !is_gpu_test(speed)) slow_cores.insert(speed.part);
    add_if_fading(speed, findings);
  }
}

}  // namespace moebench
