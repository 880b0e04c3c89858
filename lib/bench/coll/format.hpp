#pragma once

#include <vector>

#include "base/options.hpp"
#include "bench/context.hpp"

namespace moebench {

/// Whether `coll` was given --format nccl-tests.
bool wants_nccl_tests(const Arguments& arguments);

/// The back ends that `coll` measures. Parsers of nccl-tests' layout expect one test, so there the
/// default is the GPUs' baseline alone, or the host's on nodes without GPUs. Collective.
std::vector<const Backend*> coll_backends(const Arguments& arguments, const Context& context);

}  // namespace moebench
