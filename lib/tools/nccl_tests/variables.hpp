#pragma once

#include <optional>

#include "bench/coll/coll.hpp"
#include "tools/nccl_tests/flags.hpp"

namespace moebench {

/// What a call's flags and the NCCL_TESTS_ variables ask for, beyond the options of `coll`.
struct NcclTestsWishes {
  CollVariation variation;
  std::optional<double> expected_busbw;
};

/// All ranks go by rank 0's variables and files. Collective, and throws InputError on all or none.
NcclTestsWishes read_wishes(const NcclTestsCall& call, MpiRanks& world);

}  // namespace moebench
