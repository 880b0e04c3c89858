#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "record/run.hpp"
#include "report/document.hpp"

namespace moebench {

/// One back end's directed pairs at one size, by source and destination.
using Pairs = std::map<std::pair<int, int>, const Case*>;

Pairs pairs_of(const Cases& cases);
std::map<std::uint64_t, Pairs> pairs_by_size(const Cases& copies);

/// Each sample's bandwidth, for `edges` copies at once.
std::vector<double> bandwidths_gbs(const Case& one, double edges = 1);

/// The figures of all pairs at one size.
struct SizeFigures {
  std::size_t samples = 0;
  double median_us = no_value;
  double median_gbs = no_value;
  double least_pair_gbs = no_value;
  double most_pair_gbs = no_value;
  double max_cv_percent = no_value;
  double max_asymmetry_percent = no_value;
  /// The median over pairs of their link's rate: the network's, NVLink's, or in host memory a
  /// single thread's copy.
  double capacity_gbs = no_value;
  /// The median over pairs of their bandwidth as a share of that.
  double efficiency_percent = no_value;
};

SizeFigures figures_of(const Pairs& pairs);

/// The matrix by rank, or by node if that is too large, or neither; and the pairs that stand out.
void report_matrix(const Run& run, const std::string& title, const Pairs& pairs, bool latency,
                   Document& document);

/// A row for each GPU matrix of imported logs, and then those between GPUs in full.
void report_logged_matrices(const Cases& cells, Document& document);

}  // namespace moebench
