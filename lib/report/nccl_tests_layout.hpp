#pragma once

#include <array>
#include <cstdint>
#include <optional>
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
  std::uint64_t threads = 1;
  std::uint64_t gpus = 1;
  std::uint64_t grouped = 1;
  /// The value of -z.
  std::uint64_t blocking = 0;
  /// The mean bus bandwidth that the user expects, in GB/s.
  std::optional<double> expected_busbw;
};

/// What a "# Rank" line needs.
struct LoggedRank {
  int rank = 0;
  Texts environment;
  /// Its `group` axis; empty without --split.
  std::string group;
};

std::vector<LoggedRank> logged_ranks(const std::filesystem::path& run);

/// The fields of a "# Rank" line.
struct LoggedDevice {
  int rank = 0;
  std::string group, pid, host, device, bus_id, name;
};

/// Of the ranks in the group of `any`, or of all if that has none.
std::vector<LoggedDevice> logged_devices(std::span<const LoggedRank> ranks, const Case& any);

struct NcclTestsRow {
  struct Figures {
    double time_us = 0;
    double algbw = 0;
    double busbw = 0;
    bool wrong = false;
  };
  std::uint64_t size = 0;
  std::uint64_t count = 0;
  std::string type, redop, root;
  /// Out of place, and then in place.
  std::array<Figures, 2> placements;
};

/// The text of one test. It keeps only the sums for its footer.
class NcclTestsTable {
 public:
  /// `any` is one of its cases, and need not be measured.
  NcclTestsTable(const NcclTestsSweep& sweep, Case any) : sweep_(sweep), any_(std::move(any)) {}

  std::string header(std::span<const LoggedRank> ranks) const;
  /// Counts the cases of one size. They make a row only if both placements were measured.
  std::optional<NcclTestsRow> add(Cases placements);
  std::string line(const NcclTestsRow& row) const;
  /// Empty if a case is unfinished, or if there is no row.
  std::string footer() const;

  int wrong() const { return wrong_; }
  double mean_busbw() const { return bus_sum_ / static_cast<double>(columns_); }
  bool too_slow() const;

 private:
  double time_us(const Case& one) const;

  NcclTestsSweep sweep_;
  Case any_;
  double bus_sum_ = 0;
  std::uint64_t columns_ = 0;
  int wrong_ = 0;
  bool finished_ = true;
};

/// A run's collectives as nccl-tests prints them: one whole test for each back end, operation and
/// group. A row needs both its placements, and a test with an unfinished case gets no footer.
std::string nccl_tests_log(const Run& run, std::span<const LoggedRank> ranks,
                           const NcclTestsSweep& sweep);

}  // namespace moebench
