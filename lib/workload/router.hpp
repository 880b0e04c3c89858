#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/random.hpp"
#include "workload/model.hpp"

namespace moebench {

/// One rank's part of one draw.
struct Batch {
  std::uint64_t seed = 0;       ///< The same on every rank.
  std::size_t first_token = 0;  ///< Its place among the tokens of all ranks.

  Random random() const { return Random(seed_from(seed, first_token)); }
};

/// Chooses the model's experts for tokens. Replicas and dropped selections come later.
class Router {
 public:
  virtual ~Router() = default;
  /// Gives each token top-k distinct experts.
  virtual void fill(std::span<std::int32_t> ids, const Batch& batch) const = 0;
  /// Each expert's expected load, in any unit.
  virtual std::vector<double> loads() const = 0;
};

using RouterPtr = std::shared_ptr<const Router>;

RouterPtr uniform_router(std::size_t experts, std::size_t topk);

/// The model's scoring and group limit on independent standard normal logits.
RouterPtr gate_router(const Model& model, std::uint64_t seed);

/// Moves a uniformly random choice of `count` items, in random order, to the front.
template <class Item>
void shuffle_front(std::vector<Item>& items, std::size_t count, Random& random) {
  for (std::size_t i = 0; i < count; ++i) {
    std::swap(items[i], items[i + random.below(items.size() - i)]);
  }
}

}  // namespace moebench
