#pragma once

#include <vector>

#include "base/names.hpp"
#include "base/options.hpp"

namespace moebench {

enum class Cache { fresh, warm, cold };
enum class Checking { all, first };

inline constexpr auto cache_names = std::to_array<Name<Cache>>(
    {{Cache::fresh, "fresh"}, {Cache::warm, "warm"}, {Cache::cold, "cold"}});
inline constexpr auto checking_names =
    std::to_array<Name<Checking>>({{Checking::all, "all"}, {Checking::first, "first"}});

/// How cases are sampled.
struct Settings {
  /// For these two, 0 leaves the choice to each experiment.
  std::size_t samples = 0;
  double case_seconds = 0;
  std::size_t warmup = 2;
  Cache cache = Cache::fresh;
  Checking checking = Checking::all;
};

std::vector<Option> settings_options();
Settings read_settings(const Arguments& arguments);

}  // namespace moebench
