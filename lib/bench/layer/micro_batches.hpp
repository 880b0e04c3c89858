#pragma once

#include <algorithm>
#include <cstddef>

namespace moebench {

/// A rank's tokens in consecutive parts. Nothing hides the first part's dispatch or the last one's
/// combine, so those two are half as large as the others. No smaller would do: where moving a token
/// both ways takes as long as computing it, half a part just covers one leg of its neighbour.
class MicroBatches {
 public:
  MicroBatches(std::size_t tokens, std::size_t count) : tokens_(tokens), count_(count) {}

  std::size_t first(std::size_t batch) const {
    if (batch == 0) return 0;
    if (batch >= count_) return tokens_;
    const std::size_t halves = std::max<std::size_t>(2 * (count_ - 1), 1);
    return (tokens_ * (2 * batch - 1) + halves / 2) / halves;
  }
  std::size_t size(std::size_t batch) const { return first(batch + 1) - first(batch); }

  std::size_t largest() const {
    std::size_t most = 0;
    for (std::size_t batch = 0; batch < count_; ++batch) most = std::max(most, size(batch));
    return most;
  }
  std::size_t owner(std::size_t token) const {
    std::size_t batch = 0;
    while (first(batch + 1) <= token) ++batch;
    return batch;
  }

 private:
  std::size_t tokens_;
  std::size_t count_;
};

}  // namespace moebench
