#pragma once

#include <mpi.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/case.hpp"

namespace moebench {

/// Named settings, and the ranks that have exactly those.
struct Variant {
  Texts settings;
  std::vector<int> ranks;
};

/// On rank 0, the distinct settings of all ranks; on the others, nothing. Only a hash travels from
/// a rank that has the same as an earlier one. Collective.
std::vector<Variant> gather_variants(MPI_Comm comm, const Texts& mine);

/// One setting that not all ranks agree on.
struct Disagreement {
  struct Side {
    /// Nothing where the setting is absent.
    std::optional<std::string> value;
    /// Sorted.
    std::vector<int> ranks;
  };
  std::string name;
  /// The largest first.
  std::vector<Side> sides;
};

/// By name.
std::vector<Disagreement> disagreements(std::span<const Variant> variants);

/// "rank 3" or "ranks 0-2,4", cut short if there are many.
std::string name_ranks(std::span<const int> sorted);

/// As "--seed is '1' on ranks 0-2 but '7' on rank 3". `hosts` has each rank's host, or is empty.
std::string describe(const Disagreement& disagreement, std::span<const std::string> hosts = {});

/// The hosts of those ranks, as "a, b, c and 5 more".
std::string name_hosts(std::span<const int> ranks, std::span<const std::string> hosts);

}  // namespace moebench
