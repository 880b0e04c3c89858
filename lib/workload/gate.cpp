#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "workload/router.hpp"

namespace moebench {
namespace {

using Score = double (*)(double);

Score score_function(const Model& model) {
  const std::string& name = model.gate.scoring;
  // Softmax's divisor is common to all of a token's experts, so it changes no choice.
  if (name == "softmax") return [](double x) { return std::exp(x); };
  if (name == "sigmoid") return [](double x) { return 1 / (1 + std::exp(-x)); };
  if (name == "sqrtsoftplus") return [](double x) { return std::sqrt(std::log1p(std::exp(x))); };
  throw InputError(
      "{} scores experts with '{}', and --routing gate knows softmax, sigmoid and "
      "sqrtsoftplus; use --routing uniform",
      model.name, excerpt(name));
}

/// Keeps the `count` indices with the highest scores, the best first.
void keep_best(std::vector<std::int32_t>& indices, std::size_t count,
               std::span<const double> scores) {
  std::partial_sort(indices.begin(), indices.begin() + static_cast<std::ptrdiff_t>(count),
                    indices.end(), [&](std::int32_t a, std::int32_t b) {
                      return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
                    });
  indices.resize(count);
}

double standard_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.unit()));
  return radius * std::cos(2 * std::numbers::pi * random.unit());
}

/// Scoring every expert for every token would take minutes in a large plan. The logits treat all
/// experts alike, so a gated token stays a fair draw when the groups, and the places in a group,
/// are rotated. Tokens are such rotations of a pool that went through the gate.
class GateRouter : public Router {
 public:
  GateRouter(const Model& model, std::uint64_t seed)
      : experts_(model.experts), topk_(model.topk), group_size_(experts_ / model.gate.groups) {
    constexpr std::size_t logit_budget = 1U << 21U;
    const std::size_t tokens = std::min<std::size_t>(logit_budget / experts_, 8192);
    Random random(seed);
    std::vector<double> logits(experts_);
    for (std::size_t token = 0; token < tokens; ++token) {
      for (double& logit : logits) logit = standard_normal(random);
      for (const std::int32_t id : apply_gate(model, logits)) {
        const auto place = static_cast<std::uint32_t>(id % group_size_);
        pool_.push_back({id - place, place});
      }
    }
  }

  void fill(std::span<std::int32_t> ids, const Batch& batch) const override {
    // Below `limit` the difference wraps around to a huge number, so there is no branch.
    const auto wrap = [](std::size_t sum, std::size_t limit) { return std::min(sum, sum - limit); };
    const std::size_t tokens = pool_.size() / topk_;
    const std::size_t groups = experts_ / group_size_;
    Random random = batch.random();
    for (std::size_t at = 0; at < ids.size(); at += topk_) {
      const Pick* picks = &pool_[random.below(tokens) * topk_];
      const std::size_t group_turn = random.below(groups) * group_size_;
      const std::size_t place_turn = random.below(group_size_);
      for (std::size_t k = 0; k < topk_; ++k) {
        ids[at + k] = static_cast<std::int32_t>(wrap(picks[k].group_start + group_turn, experts_) +
                                                wrap(picks[k].place + place_turn, group_size_));
      }
    }
  }

  std::vector<double> loads() const override { return std::vector(experts_, 1.0); }

 private:
  struct Pick {
    std::uint32_t group_start;
    std::uint32_t place;
  };

  std::size_t experts_;
  std::size_t topk_;
  std::size_t group_size_;
  std::vector<Pick> pool_;
};

}  // namespace

std::vector<std::int32_t> apply_gate(const Model& model, std::span<const double> logits) {
  const std::size_t size = model.experts / model.gate.groups;
  std::vector<double> scores(logits.size());
  std::transform(logits.begin(), logits.end(), scores.begin(), score_function(model));

  std::vector<double> group_scores;
  std::vector<double> best(std::min(size, model.gate.scored_experts));
  for (std::size_t first = 0; first < scores.size(); first += size) {
    const auto group = std::span(scores).subspan(first, size);
    std::partial_sort_copy(group.begin(), group.end(), best.begin(), best.end(), std::greater{});
    group_scores.push_back(std::accumulate(best.begin(), best.end(), 0.0));
  }
  std::vector<std::int32_t> groups(model.gate.groups);
  std::iota(groups.begin(), groups.end(), 0);
  keep_best(groups, model.gate.kept_groups, group_scores);

  std::vector<std::int32_t> experts(groups.size() * size);
  for (std::size_t i = 0; i < experts.size(); ++i) {
    experts[i] = static_cast<std::int32_t>(groups[i / size] * size + i % size);
  }
  keep_best(experts, model.topk, scores);
  return experts;
}

RouterPtr gate_router(const Model& model, std::uint64_t seed) {
  if (model.has_groups()) return std::make_shared<GateRouter>(model, seed);
  if (model.gate.groups > 1) {
    throw InputError(
        "--routing gate: {} keeps {} of {} equal groups, which cannot give top-{} of "
        "{} experts; change --experts or --topk, or use --routing uniform",
        model.name, model.gate.kept_groups, model.gate.groups, model.topk, model.experts);
  }
  // Every scoring function rises with the logit, so without groups each choice is equally likely.
  return uniform_router(model.experts, model.topk);
}

}  // namespace moebench
