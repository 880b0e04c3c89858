#pragma once

#include <string>

#include "bench/coll/layout.hpp"
#include "support/values.hpp"

// The collectives by their definitions, on values whose reductions are exact at up to 8 ranks.
namespace moebench::test {

CollLayout random_call(Random& random, int ranks, std::size_t most_bytes);
std::string describe(const CollLayout& call);

Bytes input_of(const CollLayout& call, int rank, std::uint64_t seed);
Bytes output_of(const CollLayout& call, int rank, std::uint64_t seed);

}  // namespace moebench::test
