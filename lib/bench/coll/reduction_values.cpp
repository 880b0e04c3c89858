#include "bench/coll/reduction_values.hpp"

#include <algorithm>

#include "base/random.hpp"

namespace moebench {

double ReductionValues::input(int rank, std::size_t index) const {
  const std::uint64_t random =
      scramble(seed + index * golden_step + (static_cast<std::uint64_t>(rank) << 32U));
  const auto pick = [&](std::uint64_t choices) {
    return static_cast<double>((random >> 1U) % choices);
  };
  const auto in_window = [&](std::size_t width) { return (index * width + rank) % ranks < width; };
  const double sign = dtype != Dtype::uint8 && (random & 1U) != 0 ? -1 : 1;
  if (op == Redop::prod) return in_window(4) ? sign * (2 + pick(2)) : sign;  // at most 81
  if (op == Redop::min || op == Redop::max) {
    // The values straddle the point where signed and unsigned bytes order differently.
    const double middle = dtype == Dtype::uint8 ? 128 : 0;
    const double outwards = op == Redop::max ? 1 : -1;
    return middle + outwards * (in_window(1) ? 1 + pick(120) : -pick(120));
  }
  return size_of(dtype) > 2 || in_window(16) ? sign * (1 + pick(7)) : 0;  // at most 112 if narrow
}

double ReductionValues::result(std::size_t index) const {
  double value = input(0, index);
  for (int rank = 1; rank < ranks; ++rank) {
    const double next = input(rank, index);
    value = op == Redop::prod  ? value * next
            : op == Redop::min ? std::min(value, next)
            : op == Redop::max ? std::max(value, next)
                               : value + next;
  }
  return op == Redop::avg ? value / ranks : value;
}

}  // namespace moebench
