#pragma once

#include <concepts>
#include <utility>

#include "base/error.hpp"

namespace moebench {

/// Converts between integer types, and throws where the value would change.
template <std::integral To, std::integral From>
To narrow(From value) {
  if (!std::in_range<To>(value)) {
    throw RunError("the count {} does not fit in {} bits; use a smaller size", value,
                   8 * sizeof(To));
  }
  return static_cast<To>(value);
}

}  // namespace moebench
