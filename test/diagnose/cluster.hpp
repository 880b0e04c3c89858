#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/random.hpp"
#include "diagnose/diagnosis.hpp"

namespace moebench::test {

/// One test of a link that has this share of the usual 40 GB/s.
double noisy_rate(double share, double noise, Random& random);
/// Goes on after the first tests as `moebench health` does.
void retest_suspects(LinkGroup& group, const std::function<double(const Link&)>& test);

/// A made-up cluster in which every two ranks have a link.
struct Cluster {
  int nodes = 8;
  int ranks_per_node = 1;
  /// The standard deviation of one test's rate, as a share of it.
  double noise = 0.05;
  /// The share of the usual rate that a link really has.
  std::function<double(int one, int other)> share = [](int, int) { return 1.0; };

  /// Tests all links, and with `retest` goes on as `moebench health` does.
  Fabric fabric(std::uint64_t seed, bool retest = true) const;
};

/// Counts of seeded runs.
struct Accuracy {
  int false_alarms = 0;
  int links_found = 0;
  int nodes_found = 0;
};

/// Diagnoses `runs` healthy clusters, and as many with one link and one node that have lost 25%.
/// A fault counts as found only if its kind and place are right and nothing healthy is blamed.
Accuracy measure_accuracy(int nodes, int runs);

}  // namespace moebench::test
