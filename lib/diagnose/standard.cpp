#include "diagnose/standard.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace moebench {
namespace {

using Source = Standard::Source;

/// Headers, acknowledgements and the start of a copy leave a sound link 75 to 95% of its line rate.
/// One that runs at half its rate, the next step down, stays under 50%.
constexpr double line_rate_met_from = 0.65;
constexpr double line_rate_missed_below = 0.5;

Standard with_one_limit(Source source, double gbs, double share) {
  return {source, gbs, share * gbs, share * gbs};
}

Standard standard_of_earlier_run(const LinkGroup& group) {
  constexpr double steady_share = 0.83, drifting_share = 0.4, deviations = 3;
  const double noise = std::max(relative_spread(group.rates()), group.sample_spread);
  return with_one_limit(
      Source::earlier, group.earlier_gbs,
      std::min(group.drifts ? drifting_share : steady_share, share_after(deviations * noise)));
}

/// No copy is promised a nominal rate, so only a wide miss is a fault.
Standard nominal_standard(Source source, double gbs, const NominalRates& nominal) {
  // One TCP stream, or one pair of GPUs in a node, may be far from filling a sound link.
  constexpr double one_stream_gbs = 1.25, partial_share = 0.25, virtual_share = 0.05;
  // The time that a copy may lose to its start, or with TCP to the scheduler.
  constexpr double start_us = 100, scheduler_us = 20'000;
  const bool on_cpu = source == Source::port && (nominal.sockets || nominal.virtual_port);
  double least = gbs * (nominal.network ? line_rate_missed_below : partial_share);
  if (on_cpu)
    least = std::min(gbs, one_stream_gbs) * (nominal.virtual_port ? virtual_share : partial_share);
  if (nominal.kilobytes > 0)
    least = nominal.kilobytes / (nominal.kilobytes / least + (on_cpu ? scheduler_us : start_us));
  // A virtual port claims a rate that says nothing of the wire.
  const bool provable = source != Source::port || !nominal.virtual_port;
  return {source, gbs, source == Source::guess ? 0 : least,
          provable ? line_rate_met_from * gbs : no_value};
}

}  // namespace

const char* Standard::describe() const {
  constexpr std::array words{"the rate given to --expect",
                             "the median in the run given to --expect", "the rate of --system",
                             "the ports' own rate", "the rate that the GPU's name suggests"};
  return words.at(static_cast<std::size_t>(source));
}

std::optional<Standard> standard_of(const LinkGroup& group) {
  constexpr double payload_met_from = 0.9;
  if (group.stated_gbs > 0) {
    return with_one_limit(Source::stated, group.stated_gbs,
                          group.line_rate ? line_rate_met_from : payload_met_from);
  }
  if (group.earlier_gbs > 0) return standard_of_earlier_run(group);
  const NominalRates& nominal = group.nominal;
  if (nominal.system_gbs > 0 && !nominal.guessed)
    return nominal_standard(Source::system, nominal.system_gbs, nominal);
  if (nominal.port_gbs > 0) return nominal_standard(Source::port, nominal.port_gbs, nominal);
  if (nominal.system_gbs > 0) return nominal_standard(Source::guess, nominal.system_gbs, nominal);
  return std::nullopt;
}

double share_after(double drop) {
  constexpr double knee = 0.35;
  return drop < knee ? 1 - drop : (1 - knee) * std::exp((knee - drop) / (1 - knee));
}

}  // namespace moebench
