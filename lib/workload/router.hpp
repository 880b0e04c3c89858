#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/random.hpp"
#include "workload/model.hpp"
#include "workload/routing_file.hpp"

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

/// The experts that a model with groups picks for one token's logits, the best first.
std::vector<std::int32_t> apply_gate(const Model& model, std::span<const double> logits);

/// Chances that sum to `total` and follow `weights`, except that none passes 1: a token cannot
/// choose an expert twice. At least `total` weights must be positive.
std::vector<double> inclusion_chances(std::span<const double> weights, double total);

/// Each token holds expert i with exactly `chances[i]`. They sum to `topk`.
RouterPtr chance_router(std::span<const double> chances, std::size_t topk);

/// Whole tokens of a trace, in a seeded order that repeats none before it has used all.
RouterPtr trace_router(std::shared_ptr<const RoutingLayer> layer, std::size_t experts,
                       std::size_t topk);

/// Turns the choices of identity experts into -1. Those are the ids from `experts` on. If `router`
/// knows nothing of them, a token's choices fall on `unrouted` such experts as on any others.
RouterPtr identity_router(RouterPtr router, std::size_t experts, std::size_t topk,
                          std::size_t unrouted);

/// Rank 0 gets `ratio` times the mean load, and the other ranks share the rest equally. Throws
/// InputError, with the range, if the shape cannot give that ratio.
RouterPtr skew_router(double ratio, std::size_t experts, std::size_t topk, std::size_t ranks);

}  // namespace moebench
