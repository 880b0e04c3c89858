#pragma once

#include <memory>

#include "kernels/series/backend.hpp"

namespace moebench {

/// The Highway kernels on that many threads, the caller's among them.
std::unique_ptr<SeriesBackend> make_cpu_backend(std::size_t threads);

}  // namespace moebench
