#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "diagnose/node/parts.hpp"

namespace moebench {
namespace {

struct ErrorCounter {
  const char* reading;
  const char* meaning;
  /// Whether one such event ends a job or changes its data. The others are retried or corrected.
  bool harmful;
  /// Where InfiniBand's counters stop, if they do.
  double most = 0;
};

// port_xmit_wait is recorded but not listed: it counts congestion, which a test is meant to cause.
constexpr auto error_counters = std::to_array<ErrorCounter>(
    {{"ecc_uncorrected", "memory errors that were not corrected", true},
     {"ecc_corrected", "corrected memory errors", false},
     {"remapped_rows", "rows of memory that were replaced", false},
     {"pcie_replays", "PCIe packets sent again", false},
     {"nvlink_recoveries", "NVLinks that had to recover", true},
     {"nvlink_errors", "damaged NVLink packets", false},
     {"cpu_throttles", "times that heat slowed a processor", false},
     {"link_downed", "times that the link went down", true, 255},
     {"link_error_recovery", "times that the link had to recover", false, 255},
     {"local_link_integrity_errors", "bursts of errors on the cable", false, 15},
     {"symbol_error", "errors on the cable", false, 65535},
     {"port_rcv_errors", "damaged packets received", false, 65535},
     {"port_xmit_discards", "packets dropped before sending", false, 65535}});

struct ThrottleReason {
  unsigned bit;
  const char* meaning;
  bool harmful;
};

// Idleness, chosen clocks and the power limit slow sound GPUs too.
constexpr auto throttle_reasons =
    std::to_array<ThrottleReason>({{0x08, "a hardware slowdown", true},
                                   {0x20, "heat, by the driver", false},
                                   {0x40, "heat, by the hardware", true},
                                   {0x80, "the power supply's brake", true}});

constexpr double port_without_manager = 2, port_is_active = 4;

void find_risen_counters(const NodePart& part, std::vector<Finding>& findings) {
  std::vector<std::string> risen, stuck;
  bool harmful = false;
  for (const ErrorCounter& counter : error_counters) {
    const double before = reading_in(part.before, counter.reading);
    const double rise = reading_in(part.after, counter.reading) - before;
    if (rise > 0) {
      risen.push_back(fmt::format("{} rose by {:.0f}: {}", counter.reading, rise, counter.meaning));
      harmful = harmful || counter.harmful;
    } else if (counter.most > 0 && before == counter.most) {
      stuck.emplace_back(counter.reading);
    }
  }
  if (!risen.empty())
    findings.push_back(part.finding(Finding::Kind::counter_rose, harmful, join(risen, "; ")));
  if (stuck.empty()) return;
  findings.push_back(part.finding(
      Finding::Kind::bad_state, false,
      join(stuck, ", ") + " is full and cannot show new errors; clear it with perfquery -R"));
}

void find_throttling(const NodePart& part, std::vector<Finding>& findings) {
  Cases looks = part.tests;
  looks.insert(looks.end(), {part.before, part.after});
  std::vector<std::string> causes;
  bool harmful = false;
  for (const ThrottleReason& reason : throttle_reasons) {
    if (std::ranges::none_of(looks, [&](const Case* look) {
          return std::fmod(reading_in(look, "throttle_reasons"), 2 * reason.bit) >= reason.bit;
        })) {
      continue;
    }
    causes.emplace_back(reason.meaning);
    harmful = harmful || reason.harmful;
  }
  if (causes.empty()) return;
  std::string detail = "its clock was lowered for " + join(causes, " and for ");
  const Case* loaded = part.tests.empty() ? nullptr : part.tests[0];
  if (std::isnan(reading_in(loaded, "clock_MHz"))) loaded = part.after;
  if (reading_in(loaded, "max_clock_MHz") > 0) {
    detail += fmt::format(", to {:.0f} of {:.0f} MHz", reading_in(loaded, "clock_MHz"),
                          reading_in(loaded, "max_clock_MHz"));
  }
  if (const double heat = reading_in(loaded, "temperature_C"); heat > 0)
    detail += fmt::format(" at {:.0f} C", heat);
  findings.push_back(part.finding(Finding::Kind::throttled, harmful, detail));
}

/// Only of a GPU that is known to have all of its links wired, as one in a PCIe slot has not.
bool lacks_nvlinks(const NodePart& part) {
  const double up = part.reading("nvlinks_up");
  return !part.tests.empty() && part.tests[0]->facts.contains(keys::nominal_rate) && up > 0 &&
         up < part.reading("nvlinks");
}

}  // namespace

void find_bad_states(const NodePart& part, std::vector<Finding>& findings) {
  const auto bad = [&](bool decisive, std::string detail) {
    findings.push_back(part.finding(Finding::Kind::bad_state, decisive, std::move(detail)));
  };
  const auto before = [&](const char* name) { return reading_in(part.before, name); };
  const auto after = [&](const char* name) { return reading_in(part.after, name); };
  if (part.reading("lost") > 0)
    return bad(true, "it does not answer its driver; see dmesg, and reset it or reboot");
  find_risen_counters(part, findings);
  find_throttling(part, findings);

  if (part.reading("remap_failed") > 0) {
    bad(true, "it has no spare rows left for its bad memory; replace it");
  } else if (part.reading("remap_pending") > 0) {
    bad(true, "a bad row of memory is still in use; reset it");
  } else if (before("ecc_uncorrected") > 0) {
    bad(false, fmt::format("ecc_uncorrected was already {:.0f} before the tests",
                           before("ecc_uncorrected")));
  }
  // An idle GPU may narrow its link to save power.
  const double width = std::fmax(before("pcie_width"), after("pcie_width"));
  if (width < part.reading("max_pcie_width")) {
    bad(true, fmt::format("its PCIe link has {:.0f} of {:.0f} lanes; reseat it", width,
                          part.reading("max_pcie_width")));
  }
  if (after("nvlinks_up") < before("nvlinks_up") || lacks_nvlinks(part)) {
    bad(true, fmt::format("only {:.0f} of its {:.0f} NVLinks are up", part.reading("nvlinks_up"),
                          part.reading("nvlinks")));
  }
  // Many a port has no cable, so one that is merely down is left to the comparison of nodes.
  if (before("port_state") == port_is_active && after("port_state") < port_is_active) {
    bad(true, "the port went down during the tests");
  } else if (after("port_Gbs") < before("port_Gbs")) {
    bad(true, fmt::format("the port fell from {:g} to {:g} Gb/s during the tests",
                          before("port_Gbs"), after("port_Gbs")));
  } else if (part.reading("port_state") == port_without_manager) {
    bad(false, "the port has a link, but no subnet manager has set it up");
  } else if (part.reading("port_state") < port_is_active && before("link_downed") > 0) {
    bad(false, "the port is down, and was up earlier");
  }
  if (part.reading("gpus") < part.reading("system_gpus")) {
    findings.push_back(part.finding(Finding::Kind::mismatch, true,
                                    fmt::format("it has {:.0f} of the {:.0f} GPUs of --system",
                                                part.reading("gpus"), before("system_gpus"))));
  }
}

}  // namespace moebench
