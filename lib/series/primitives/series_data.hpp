#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/series/backend.hpp"

namespace moebench {

/// A problem's inputs and their reference values, which are too slow to work out for each sample.
/// It holds a spare series, and every other variant starts one series later. So each place in the
/// input and output changes from one sample to the next.
class SeriesData {
 public:
  SeriesData(const SeriesProblem& problem, std::uint64_t seed);

  static double bytes_for(const SeriesProblem& problem);

  void write_input(std::uint64_t variant, std::span<float> input) const;
  std::span<const double> expected(std::uint64_t variant) const;
  std::optional<std::string> check(std::uint64_t variant, const SeriesOutput& output) const;

  /// Times the plain reference on some milliseconds' worth of the input, and scales that to all of
  /// it. A call as short as the tuned one is disturbed as rarely.
  double reference_us() const;

 private:
  SeriesProblem problem_;
  std::vector<float> inputs_;
  std::vector<double> expected_;
};

}  // namespace moebench
