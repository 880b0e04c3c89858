#pragma once

#include <algorithm>
#include <cstddef>

namespace moebench {

constexpr std::size_t ceil_div(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::size_t round_up(std::size_t value, std::size_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// `items` dealt to `owners` in contiguous blocks, as even as possible, the larger blocks first.
class Blocks {
 public:
  constexpr Blocks(std::size_t items, std::size_t owners)
      : small_(items / owners), larger_(items % owners) {}

  constexpr std::size_t first(std::size_t owner) const {
    return owner * small_ + std::min(owner, larger_);
  }
  constexpr std::size_t size(std::size_t owner) const { return small_ + (owner < larger_ ? 1 : 0); }
  constexpr std::size_t owner(std::size_t item) const {
    const std::size_t in_larger = larger_ * (small_ + 1);
    if (item < in_larger || small_ == 0) return item / (small_ + 1);
    return larger_ + (item - in_larger) / small_;
  }

 private:
  std::size_t small_;
  std::size_t larger_;
};

}  // namespace moebench
