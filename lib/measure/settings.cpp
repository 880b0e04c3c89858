#include "measure/settings.hpp"

#include "base/units.hpp"

namespace moebench {

std::vector<Option> settings_options() {
  const Settings usual;
  return {
      {"--samples", "N", "Take exactly N samples, instead of sampling until the median is steady"},
      {"--warmup", "N", "Untimed samples before a case", std::to_string(usual.warmup)},
      {"--case-time", "SECONDS",
       "Stop sampling a case after this long, though not before 7 samples [0.25]"},
      {"--cache", "MODE",
       "fresh rewrites inputs for each sample, warm keeps them, cold evicts them",
       name_in(cache_names, usual.cache)},
      {"--check", "WHICH", "Check all samples, or only the first of a case",
       name_in(checking_names, usual.checking)},
  };
}

Settings read_settings(const Arguments& arguments) {
  constexpr std::size_t most = 10'000'000;
  return {.samples = arguments.given("--samples") ? arguments.count("--samples", 1, most) : 0,
          .case_seconds = arguments.given("--case-time")
                              ? parse_seconds(arguments.text("--case-time"), "--case-time")
                              : 0,
          .warmup = arguments.count("--warmup", 0, most),
          .cache = parse_name(cache_names, arguments.text("--cache"), "--cache"),
          .checking = parse_name(checking_names, arguments.text("--check"), "--check")};
}

}  // namespace moebench
