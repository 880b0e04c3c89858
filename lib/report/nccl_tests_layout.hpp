#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "record/run.hpp"

namespace moebench {

/// What was asked for, as the "# nThread" line repeats it.
struct NcclTestsSweep {
  std::uint64_t first_bytes = 0;
  std::uint64_t last_bytes = 0;
  std::uint64_t step_bytes = std::uint64_t{1} << 20U;
  /// Above 1, it takes the place of `step_bytes`.
  std::uint64_t step_factor = 1;
  std::uint64_t warmup = 0;
  /// 0 stands for the fewest that a case took.
  std::uint64_t samples = 0;
  /// With 0, #wrong is N/A unless something was found.
  std::uint64_t validation = 1;
  std::uint64_t graph_launches = 0;
  /// The mean over ranks and samples, in place of the median of each sample's slowest rank.
  bool mean_time = false;
};

/// What a "# Rank" line needs.
struct LoggedRank {
  int rank = 0;
  Texts environment;
  /// Its `group` axis; empty without --split.
  std::string group;
};

std::vector<LoggedRank> logged_ranks(const std::filesystem::path& run);

/// A run's collectives as nccl-tests prints them: one whole test for each back end, operation and
/// group. A row needs both its placements, and a test with an unfinished case gets no footer.
std::string nccl_tests_log(const Run& run, std::span<const LoggedRank> ranks,
                           const NcclTestsSweep& sweep);

}  // namespace moebench
