#pragma once

#include <memory>

#include "measure/device/checks.hpp"

namespace moebench {

/// A check stopped at data that a second look finds right, which is a fault too.
Difference unsteady(std::size_t element);

std::unique_ptr<Checks> make_host_checks();

}  // namespace moebench
