#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "predict/prediction.hpp"
#include "predict/words.hpp"

namespace moebench {
namespace {

/// "16 ranks with deepep-ll, fp8 tokens and 32 spare experts".
std::string name_of(const Prediction& prediction) {
  const Workload& workload = prediction.workload();
  const std::size_t spare = workload.redundant_experts;
  const PlanEntry& entry = *prediction.entry;
  if (entry.ranks == 1) return "1 rank";
  return fmt::format("{} ranks with {}{}{} {} tokens{}", entry.ranks, prediction.exchange.library,
                     entry.route == MoeRoute::allgather ? "'s allgather" : "",
                     spare > 0 ? "," : " and", name_of(workload.shape.dtype),
                     spare > 0 ? " and " + counted(spare, "spare expert") : "");
}

std::string what_is_missing(const Prediction& any, const Deployment& deployment) {
  const FeedForward& feed_forward = any.workload().feed_forward;
  std::vector<std::string> wants;
  if (feed_forward.intermediate == 0) wants.emplace_back("an expert's width (--intermediate)");
  if (feed_forward.layers == 0) wants.emplace_back("the count of MoE layers (--moe-layers)");
  if (deployment.system.base.empty())
    wants.emplace_back("the GPU's memory and speed (a run on a known GPU, or one given --system)");
  return fmt::format("Recommendation: none, since that needs {}.", join(wants, " and "));
}

std::string why_none_fits(const Alternatives& alternatives, const Deployment& deployment) {
  const Prediction& lightest = *std::ranges::min(alternatives, {}, &Prediction::weight_bytes);
  const auto tokens_bytes = static_cast<double>(lightest.entry->plan.memory_bytes);
  const double expert_bytes = lightest.weight_bytes / static_cast<double>(lightest.experts_held());
  const double room = std::floor((deployment.free_bytes() - tokens_bytes) / expert_bytes);
  const auto experts = static_cast<double>(lightest.workload().shape.experts);
  return fmt::format(
      "none of these fits. Even on {}, the weights take {} and the tokens {}, where {} are free. "
      "Try {}a smaller --weight-dtype, fewer --tokens or a lower --reserve.",
      counted(lightest.entry->ranks, "rank"), gigabytes(lightest.weight_bytes),
      gigabytes(tokens_bytes), gigabytes(deployment.free_bytes()),
      room >= 1 ? fmt::format("{:.0f} ranks or more, ", std::ceil(experts / room)) : "");
}

/// How the choice stands to the fastest of the other sizes, and to those that do not fit.
std::string rivals_of(const Prediction& chosen, const Alternatives& alternatives) {
  const auto fastest = [&](bool fits) {
    const Prediction* best = nullptr;
    for (const Prediction* one : alternatives) {
      if (one->fits != fits || (fits && one->entry->ranks == chosen.entry->ranks)) continue;
      if (best == nullptr || one->tokens_per_second() > best->tokens_per_second()) best = one;
    }
    return best;
  };
  const auto lead = [&](const Prediction& other) {
    return percent_above(other.tokens_per_second(), chosen.tokens_per_second());
  };
  std::string text;
  if (const Prediction* next = fastest(true)) {
    text += fmt::format(" The next best size, {}, does ", counted(next->entry->ranks, "rank"));
    if (std::abs(lead(*next)) < 1) {
      text += "as many";
    } else {
      text += fmt::format("{:.0f}% {}", std::abs(lead(*next)), lead(*next) > 0 ? "more" : "fewer");
      if (next->layer().us <= chosen.layer().high) text += " (within the prediction's range)";
    }
    if (next->weight_bytes < chosen.weight_bytes) {
      text += fmt::format(" and leaves {} more for the cache",
                          gigabytes(chosen.weight_bytes - next->weight_bytes));
    }
    text += '.';
  }
  if (const Prediction* heavy = fastest(false)) {
    text += fmt::format(
        " On {} the weights of {} do not fit{}.", counted(heavy->entry->ranks, "rank"),
        gigabytes(heavy->weight_bytes),
        lead(*heavy) > 0 ? fmt::format(", or it would do {:.0f}% more", lead(*heavy)) : "");
  }
  return text;
}

}  // namespace

std::string recommendation(const Alternatives& alternatives, const Deployment& deployment) {
  if (!alternatives[0]->fits.has_value()) return what_is_missing(*alternatives[0], deployment);
  const Workload& workload = alternatives[0]->workload();
  const std::string opening = fmt::format(
      "Recommendation for {} a rank{}: ", counted(workload.tokens, "token"),
      workload.model == custom_model ? fmt::format(" of hidden {}", workload.shape.hidden) : "");
  const Prediction* chosen = choose_among(alternatives);
  if (chosen == nullptr) return opening + why_none_fits(alternatives, deployment);
  const bool has_faster = std::ranges::any_of(alternatives, [&](const Prediction* one) {
    return one->fits == true && one->tokens_per_second() > chosen->tokens_per_second();
  });
  return fmt::format(
      "{}{}. Of the sizes that fit, it {} the most tokens a second for each GPU: {:.0f}, at {} for "
      "a step's MoE layers and {} of weights.{}{}",
      opening, name_of(*chosen), has_faster ? "is the smallest within 3% of" : "does",
      chosen->tokens_per_second(), format_us(chosen->step().us), gigabytes(chosen->weight_bytes),
      rivals_of(*chosen, alternatives),
      chosen->layer().extrapolation.empty() ? "" : " This extrapolates, so confirm it with a run.");
}

}  // namespace moebench
