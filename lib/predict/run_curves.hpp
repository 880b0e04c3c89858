#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "predict/times.hpp"

namespace moebench {

struct Run;

/// Predicts from a user's run: for each back end and operation, the measured time against the bytes
/// on the busiest link. Between two sizes that is a latency and a rate.
class RunCurves {
 public:
  RunCurves(const Run& run, const System& system);

  /// Those that ran `op`, which is a collective or "dispatch".
  std::vector<std::string> backends(std::string_view op) const;
  std::vector<std::string> ops() const;

  // The estimates are empty for what the run lacks.
  ExchangeTimes exchange(const System& system, const std::string& backend,
                         const Exchange& exchange) const;
  /// `backend` may be `best`.
  Estimate collective(const System& system, std::string_view backend,
                      const CollectiveCall& call) const;

 private:
  struct Point {
    std::size_t ranks = 0;
    std::size_t nodes = 0;
    LinkLoad bytes;
    /// The dtype and, of an exchange, the token's size and top-k.
    std::string kind;
    double us = 0;
  };
  struct Curve {
    std::vector<Point> points;
    /// Each case's 90th percentile over its median.
    std::vector<double> scatter;
    bool deduplicates = false;
  };

  static Estimate read_off(const Curve& curve, const System& system, const Point& wanted,
                           bool is_ring);

  /// By op and back end.
  std::map<std::string, std::map<std::string, Curve>, std::less<>> curves_;
};

/// A run as a system, with the hardware that its GPU's name tells, if any. Throws InputError.
System fit_to_run(const std::filesystem::path& path);

}  // namespace moebench
