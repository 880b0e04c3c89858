#include "predict/words.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/table.hpp"

namespace moebench {

double four_decimals(double value) { return to_finite(fixed(value, 4).text).value_or(no_value); }

void add_estimate(OrderedJson& json, const std::string& prefix, const Estimate& estimate) {
  json[prefix + "predicted_us"] = four_decimals(estimate.us);
  json[prefix + "predicted_us_low"] = four_decimals(estimate.low);
  json[prefix + "predicted_us_high"] = four_decimals(estimate.high);
}

void add_extrapolation(OrderedJson& json, const Estimate& estimate) {
  json["extrapolates"] = !estimate.extrapolation.empty();
  json["extrapolation"] = estimate.extrapolation;
}

std::string gigabytes(double bytes) { return fmt::format("{:.1f} GB", bytes / 1e9); }

std::string rounded_us(double us) { return fixed(us, us < 100 ? 1 : 0).text; }

std::string range_of(const Estimate& estimate) {
  if (std::isnan(estimate.us)) return "";
  return fmt::format("{}-{}{}", rounded_us(estimate.low), rounded_us(estimate.high),
                     estimate.extrapolation.empty() ? " " : "*");
}

std::string describe_system(const System& system) {
  const std::string node =
      counted(static_cast<std::size_t>(system.gpus_per_nvlink_domain), "rank") +
      (system.spans_nodes() ? " in an NVLink domain, which counts as a node" : " a node");
  if (system.curves) return fmt::format("Fitted to the run {}; {}\n", system.name, node);
  return fmt::format(
      "{}: {}; each has {}, {:g} GB/s inside the node and {:g} GB/s to the network\n", system.name,
      node, gigabytes(system.memory_bytes), system.nvlink_GBps, system.network_GBps);
}

std::string extrapolation_note(const std::set<std::string>& reasons) {
  std::string text = reasons.empty() ? "" : "\n* This extrapolates, and its range is wider:\n";
  for (const std::string& reason : reasons) text += fmt::format("  {}\n", reason);
  return text;
}

std::string paragraph_of(const std::string& text) {
  constexpr std::size_t width = 100;
  std::string lines;
  std::size_t used = width;
  for (const std::string& word : split(text, ' ')) {
    const bool wraps = used + 1 + word.size() > width;
    lines += (wraps ? '\n' : ' ') + word;
    used = (wraps ? 0 : used + 1) + word.size();
  }
  return lines + '\n';
}

}  // namespace moebench
