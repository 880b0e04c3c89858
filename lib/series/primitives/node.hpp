#pragma once

#include <cstddef>
#include <string>

#include "record/case.hpp"

namespace moebench {

/// The hardware threads that this process may use.
std::size_t usable_threads();

/// A run's environment: host, chip, mem_bytes, os, and what this program was built with.
Texts describe_node();

/// The processor's name in the text of /proc/cpuinfo; empty if it has none.
std::string chip_in_cpuinfo(std::string_view cpuinfo);

}  // namespace moebench
