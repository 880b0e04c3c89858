#include "report/normal/expectations.hpp"

namespace moebench {

void apply_system(const Expectations& expected, bool newly_named, Fabric& fabric) {
  if (!expected.system) return;
  for (auto& [kind, group] : fabric.groups) {
    NominalRates& nominal = group.nominal;
    if (!fabric.ends_are_ranks) {
      // A log's rate is a mean over sizes and operations, so its sweeps' shares stand for it.
      const double share = Distribution(expected.final_percents).median() / 100;
      nominal = {.system_gbs = Distribution(group.rates()).median() / share,
                 .guessed = expected.guessed,
                 .network = true};
    } else if (!fabric.end_names.empty()) {
      nominal = {.system_gbs = expected.system->nvlink_GBps,
                 .guessed = expected.guessed,
                 .kilobytes = static_cast<double>(kind.size_bytes) / 1e3};
    } else if (newly_named && nominal.kilobytes > 0 &&
               (nominal.network || nominal.system_gbs > 0)) {
      nominal.system_gbs =
          nominal.network ? expected.system->network_GBps : expected.system->nvlink_GBps;
      nominal.guessed = false;
    }
  }
}

}  // namespace moebench
