#include "workload/router.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/blocks.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "workload/traffic.hpp"

namespace moebench {
namespace {

/// Systematic sampling: the experts lie end to end on a line of length top-k, each as long as its
/// chance, and a token takes those under top-k points that are 1 apart. Lengths are integers, so
/// no rounding can put two points on one expert.
class ChanceRouter : public Router {
 public:
  ChanceRouter(std::span<const double> chances, std::size_t topk)
      : chances_(chances.begin(), chances.end()), topk_(topk) {
    auto missing = static_cast<std::int64_t>(topk) * one;
    for (std::size_t i = 0; i < chances.size(); ++i) {
      if (chances[i] <= 0) continue;
      pieces_.push_back({std::llround(chances[i] * one), static_cast<std::int32_t>(i)});
      missing -= pieces_.back().length;
    }
    for (Piece& piece : pieces_) {
      const std::int64_t change = std::clamp(missing, -piece.length, one - piece.length);
      piece.length += change;
      missing -= change;
    }
  }

  void fill(std::span<std::int32_t> ids, const Batch& batch) const override {
    Random random = batch.random();
    std::vector<Piece> pieces = pieces_;
    // One order would fix which experts meet in a token, and with that the distinct ranks and
    // nodes. A new order after this many tokens costs about as much as drawing them.
    const std::size_t tokens_per_order = ceil_div(pieces.size(), topk_);
    std::vector<std::int64_t> ends(pieces.size());
    // The first piece that can hold a point of each of some equal cells of the line.
    const auto cells_per_one = std::bit_ceil(2 * tokens_per_order);
    const int cell_bits = one_bits - std::countr_zero(cells_per_one);
    std::vector<std::uint32_t> first_piece(cells_per_one * topk_ + 2);
    for (std::size_t token = 0; token * topk_ < ids.size(); ++token) {
      if (token % tokens_per_order == 0) {
        shuffle_front(pieces, pieces.size(), random);
        std::fill(first_piece.begin(), first_piece.end(), 0);
        std::int64_t end = 0;
        for (std::size_t i = 0; i < pieces.size(); ++i) {
          ends[i] = end += pieces[i].length;
          ++first_piece[(end >> cell_bits) + 1];
        }
        std::partial_sum(first_piece.begin(), first_piece.end(), first_piece.begin());
      }
      std::int64_t point = random.below(one);
      for (std::int32_t& id : ids.subspan(token * topk_, topk_)) {
        std::size_t i = first_piece[point >> cell_bits];
        // The first step is hard to predict, so it is taken without a branch.
        i += ends[i] <= point ? 1 : 0;
        while (ends[i] <= point) ++i;
        id = pieces[i].expert;
        point += one;
      }
    }
  }

  std::vector<double> loads() const override { return chances_; }

 private:
  static constexpr int one_bits = 32;
  static constexpr std::int64_t one = std::int64_t{1} << one_bits;
  struct Piece {
    std::int64_t length;
    std::int32_t expert;
  };

  std::vector<double> chances_;
  std::size_t topk_;
  std::vector<Piece> pieces_;
};

class TraceRouter : public Router {
 public:
  TraceRouter(std::shared_ptr<const RoutingLayer> layer, std::size_t experts, std::size_t topk)
      : layer_(std::move(layer)), experts_(experts), topk_(topk) {}

  // Striding spreads every batch over the whole trace, so that a trace sorted by domain or time
  // still gives its overall loads. Strides near the golden ratio of the length spread best.
  void fill(std::span<std::int32_t> ids, const Batch& batch) const override {
    const std::size_t tokens = layer_->ids.size() / topk_;
    Random shared(batch.seed);
    auto stride = static_cast<std::size_t>(0.618033988749895 * static_cast<double>(tokens));
    while (std::gcd(stride, tokens) != 1) ++stride;
    std::size_t token = (shared.below(tokens) + batch.first_token % tokens * stride) % tokens;
    for (std::size_t at = 0; at < ids.size(); at += topk_) {
      std::copy_n(&layer_->ids[token * topk_], topk_, &ids[at]);
      token = (token + stride) % tokens;
    }
  }

  std::vector<double> loads() const override { return layer_->loads(experts_); }

 private:
  std::shared_ptr<const RoutingLayer> layer_;
  std::size_t experts_;
  std::size_t topk_;
};

class UniformRouter : public Router {
 public:
  UniformRouter(std::size_t experts, std::size_t topk) : experts_(experts), topk_(topk) {}

  void fill(std::span<std::int32_t> ids, const Batch& batch) const override {
    Random random = batch.random();
    std::vector<std::int32_t> experts(experts_);
    std::iota(experts.begin(), experts.end(), 0);
    for (std::size_t at = 0; at < ids.size(); at += topk_) {
      shuffle_front(experts, topk_, random);
      std::copy_n(experts.begin(), topk_, &ids[at]);
    }
  }

  std::vector<double> loads() const override { return std::vector(experts_, 1.0); }

 private:
  std::size_t experts_;
  std::size_t topk_;
};

class IdentityRouter : public Router {
 public:
  IdentityRouter(RouterPtr router, std::size_t experts, std::size_t topk, std::size_t unrouted)
      : router_(std::move(router)), experts_(experts), topk_(topk), unrouted_(unrouted) {}

  void fill(std::span<std::int32_t> ids, const Batch& batch) const override {
    router_->fill(ids, batch);
    Random random(seed_from(batch.seed, batch.first_token, unrouted_));
    for (std::size_t at = 0; at < ids.size(); at += topk_) {
      // Drawn without replacement, as a token chooses no expert twice.
      std::size_t left = unrouted_;
      for (std::size_t k = 0; k < topk_; ++k) {
        const bool stays = random.below(experts_ + unrouted_ - k) < left;
        left -= stays ? 1 : 0;
        if (stays || std::cmp_greater_equal(ids[at + k], experts_)) ids[at + k] = -1;
      }
    }
  }

  std::vector<double> loads() const override {
    std::vector<double> loads = router_->loads();
    loads.resize(experts_);
    return loads;
  }

 private:
  RouterPtr router_;
  std::size_t experts_;
  std::size_t topk_;
  std::size_t unrouted_;
};

}  // namespace

std::vector<double> inclusion_chances(std::span<const double> weights, double total) {
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return weights[a] < weights[b]; });
  std::vector<double> up_to(weights.size());
  double sum = 0;
  for (const std::size_t i : order) up_to[i] = sum += weights[i];
  std::vector<double> chances(weights.size());
  for (auto i = order.rbegin(); i != order.rend() && weights[*i] > 0; ++i) {
    chances[*i] = std::clamp(weights[*i] / up_to[*i] * total, 0.0, 1.0);
    total -= chances[*i];
  }
  return chances;
}

RouterPtr chance_router(std::span<const double> chances, std::size_t topk) {
  return std::make_shared<ChanceRouter>(chances, topk);
}

RouterPtr trace_router(std::shared_ptr<const RoutingLayer> layer, std::size_t experts,
                       std::size_t topk) {
  return std::make_shared<TraceRouter>(std::move(layer), experts, topk);
}

RouterPtr identity_router(RouterPtr router, std::size_t experts, std::size_t topk,
                          std::size_t unrouted) {
  return std::make_shared<IdentityRouter>(std::move(router), experts, topk, unrouted);
}

RouterPtr skew_router(double ratio, std::size_t experts, std::size_t topk, std::size_t ranks) {
  const Blocks blocks(experts, ranks);
  std::vector<double> level(experts);
  for (std::size_t i = 0; i < experts; ++i) {
    level[i] = 1 / static_cast<double>(blocks.size(blocks.owner(i)));
  }
  const std::size_t hot = blocks.size(0);
  const auto picks = static_cast<double>(topk);
  const double mean_load = picks / static_cast<double>(ranks);
  const double least = skew(rank_loads(inclusion_chances(level, picks), ranks));
  const double most = static_cast<double>(std::min(hot, topk)) / mean_load;
  // The slack lets the ends of the range be typed as they are printed.
  constexpr double slack = 0.005;
  if (ratio < least - slack || ratio > most + slack) {
    throw InputError(
        "--routing skew:{}: top-{} of {} on {} allows a rank skew from {:.2f} to "
        "{:.2f}; choose one in that range",
        ratio, topk, counted(experts, "expert"), counted(ranks, "rank"), least, most);
  }
  const double hot_load = std::min(std::max(ratio, least), most) * mean_load;
  std::vector<double> chances(hot, std::min(hot_load / static_cast<double>(hot), 1.0));
  const auto others = inclusion_chances(std::span(level).subspan(hot), picks - hot_load);
  chances.insert(chances.end(), others.begin(), others.end());
  return chance_router(chances, topk);
}

RouterPtr uniform_router(std::size_t experts, std::size_t topk) {
  return std::make_shared<UniformRouter>(experts, topk);
}

}  // namespace moebench
