#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "predict/forecast.hpp"
#include "predict/words.hpp"

namespace moebench {
namespace {

const Workload& workload_of(const Forecast& forecast) { return forecast.entry->workload; }

std::size_t experts_held(const Forecast& forecast) {
  return ceil_div(workload_of(forecast).shape.experts, forecast.entry->ranks);
}

double traffic_us(const Forecast& forecast) {
  return forecast.exchange.dispatch.us + forecast.exchange.combine.us;
}

/// "16 ranks with deepep-ll, fp8 tokens and 32 spare experts".
std::string name_of(const Forecast& forecast) {
  const Workload& workload = workload_of(forecast);
  const std::size_t spare = workload.redundant_experts;
  const PlanEntry& entry = *forecast.entry;
  if (entry.ranks == 1) return "1 rank";
  return fmt::format("{} ranks with {}{}{} {} tokens{}", entry.ranks, forecast.exchange.library,
                     entry.route == MoeRoute::allgather ? "'s allgather" : "",
                     spare > 0 ? "," : " and", name_of(workload.shape.dtype),
                     spare > 0 ? " and " + counted(spare, "spare expert") : "");
}

double percent_above(double value, double base) { return 100 * (value / base - 1); }

std::string what_is_missing(const Forecast& any, const Deployment& deployment) {
  const FeedForward& feed_forward = workload_of(any).feed_forward;
  std::vector<std::string> wants;
  if (feed_forward.intermediate == 0) wants.emplace_back("an expert's width (--intermediate)");
  if (feed_forward.layers == 0) wants.emplace_back("the count of MoE layers (--moe-layers)");
  if (deployment.system.base.empty())
    wants.emplace_back("the GPU's memory and speed (a run on a known GPU, or one given --system)");
  return fmt::format("Recommendation: none, since that needs {}.", join(wants, " and "));
}

std::string why_none_fits(const Alternatives& alternatives, const Deployment& deployment) {
  const Forecast& lightest = *std::ranges::min(alternatives, {}, &Forecast::weight_bytes);
  const auto tokens_bytes = static_cast<double>(lightest.entry->plan.memory_bytes);
  const double expert_bytes = lightest.weight_bytes / static_cast<double>(experts_held(lightest));
  const double room = std::floor((deployment.free_bytes() - tokens_bytes) / expert_bytes);
  const auto experts = static_cast<double>(workload_of(lightest).shape.experts);
  return fmt::format(
      "none of these fits. Even on {}, the weights take {} and the tokens {}, where {} are free. "
      "Try {}a smaller --weight-dtype, fewer --tokens or a lower --reserve.",
      counted(lightest.entry->ranks, "rank"), gigabytes(lightest.weight_bytes),
      gigabytes(tokens_bytes), gigabytes(deployment.free_bytes()),
      room >= 1 ? fmt::format("{:.0f} ranks or more, ", std::ceil(experts / room)) : "");
}

/// How the choice stands to the fastest of the other sizes, and to those that do not fit.
std::string rivals_of(const Forecast& chosen, const Alternatives& alternatives) {
  const auto fastest = [&](bool fits) {
    const Forecast* best = nullptr;
    for (const Forecast* one : alternatives) {
      if (one->fits != fits || (fits && one->entry->ranks == chosen.entry->ranks)) continue;
      if (best == nullptr || one->tokens_per_second() > best->tokens_per_second()) best = one;
    }
    return best;
  };
  const auto lead = [&](const Forecast& other) {
    return percent_above(other.tokens_per_second(), chosen.tokens_per_second());
  };
  std::string text;
  if (const Forecast* next = fastest(true)) {
    text +=
        fmt::format(" The next best size, {}, does {:.0f}% {}", counted(next->entry->ranks, "rank"),
                    std::abs(lead(*next)), lead(*next) > 0 ? "more" : "fewer");
    if (next->layer().us <= chosen.layer().high) text += ", which is within the prediction's range";
    if (next->weight_bytes < chosen.weight_bytes) {
      text += fmt::format(", and leaves {} more for the cache",
                          gigabytes(chosen.weight_bytes - next->weight_bytes));
    }
    text += '.';
  }
  if (const Forecast* heavy = fastest(false)) {
    text += fmt::format(
        " On {} the weights of {} do not fit{}.", counted(heavy->entry->ranks, "rank"),
        gigabytes(heavy->weight_bytes),
        lead(*heavy) > 0 ? fmt::format(", or it would do {:.0f}% more", lead(*heavy)) : "");
  }
  return text;
}

/// The first of the alternatives that `differs` lets differ from `one` in ranks and spare experts.
template <class Predicate>
const Forecast* twin_of(const Forecast& one, const Alternatives& alternatives,
                        const Predicate& wanted) {
  const auto found = std::ranges::find_if(alternatives, [&](const Forecast* other) {
    return other->entry->route == one.entry->route &&
           workload_of(*other).shape.dtype == workload_of(one).shape.dtype && wanted(*other);
  });
  return found != alternatives.end() ? *found : nullptr;
}

std::string why_spares_cost(const Forecast& spared, const Forecast& plain) {
  const bool whole = !std::isnan(spared.experts.us);
  const double rise = whole ? percent_above(spared.layer().us, plain.layer().us)
                            : percent_above(traffic_us(spared), traffic_us(plain));
  if (rise < 1) return "";
  const std::size_t ranks = spared.entry->ranks;
  const std::size_t slots = workload_of(spared).shape.experts;
  std::string text = fmt::format(
      "At {} and {}, {} raise the time by {:.0f}%. The fullest rank holds {} in place of {}, and "
      "has their weights to read.",
      counted(ranks, "rank"), counted(workload_of(spared).tokens, "token"),
      counted(workload_of(spared).redundant_experts, "spare expert"), rise,
      counted(experts_held(spared), "expert"), experts_held(plain));
  if (slots % ranks != 0) {
    text += fmt::format(
        " {} slots do not divide among {} ranks, so some hold fewer; {} spare would fill them all.",
        slots, ranks, experts_held(spared) * ranks - workload_of(spared).model_experts);
  }
  const double before = plain.entry->plan.rank_skew;
  const double after = spared.entry->plan.rank_skew;
  return text + fmt::format(" The skew goes from {:.2f} to {:.2f}{}.", before, after,
                            before < 1.1 ? ": this routing had little to even out" : "");
}

}  // namespace

std::string recommendation(const Alternatives& alternatives, const Deployment& deployment) {
  if (!alternatives[0]->fits.has_value()) return what_is_missing(*alternatives[0], deployment);
  const Workload& workload = workload_of(*alternatives[0]);
  const std::string opening = fmt::format(
      "Recommendation for {} a rank{}: ", counted(workload.tokens, "token"),
      workload.model == custom_model ? fmt::format(" of hidden {}", workload.shape.hidden) : "");
  const Forecast* chosen = choose_among(alternatives);
  if (chosen == nullptr) return opening + why_none_fits(alternatives, deployment);
  return fmt::format(
      "{}{}. Of the sizes that fit, it is the smallest within 3% of the most tokens a second for "
      "each GPU: {:.0f}, at {} for a step's MoE layers and {} of weights.{}{}",
      opening, name_of(*chosen), chosen->tokens_per_second(), format_us(chosen->step().us),
      gigabytes(chosen->weight_bytes), rivals_of(*chosen, alternatives),
      chosen->layer().extrapolation.empty() ? ""
                                            : " This extrapolates, so measure it before you buy.");
}

std::vector<std::string> surprises(const Alternatives& alternatives, const Deployment& deployment) {
  std::vector<std::string> notes;
  const Forecast* most_skewed = nullptr;
  const System& system = deployment.system;
  for (const Forecast* one : alternatives) {
    const PlanEntry& entry = *one->entry;
    const std::size_t slots = entry.workload.shape.experts;
    // The formats tell the same story.
    if (entry.workload.shape.dtype != workload_of(*alternatives[0]).shape.dtype) continue;
    if (entry.workload.redundant_experts > 0) {
      const Forecast* plain = twin_of(*one, alternatives, [&](const Forecast& other) {
        return other.entry->ranks == entry.ranks && workload_of(other).redundant_experts == 0;
      });
      if (plain != nullptr) notes.push_back(why_spares_cost(*one, *plain));
    } else if (entry.ranks > slots) {
      notes.push_back(
          fmt::format("Beyond {} some have no expert; --redundant-experts gives them copies.",
                      counted(slots, "rank")));
    } else if (slots % entry.ranks != 0) {
      notes.push_back(fmt::format(
          "{} experts do not divide among {} ranks, so the ranks with {} set the time; "
          "--redundant-experts {} would fill the others.",
          slots, entry.ranks, experts_held(*one), experts_held(*one) * entry.ranks - slots));
    } else if (most_skewed == nullptr ||
               entry.plan.rank_skew > most_skewed->entry->plan.rank_skew) {
      most_skewed = one;
    }
    const Forecast* inside = twin_of(*one, alternatives, [](const Forecast& other) {
      return other.entry->nodes == 1 && other.entry->ranks > 1;
    });
    if (entry.nodes > 1 && inside != nullptr && !system.curves &&
        traffic_us(*one) > 1.5 * traffic_us(*inside)) {
      notes.push_back(fmt::format(
          "Traffic slows beyond {:g} ranks, where it meets a network of {:g} GB/s in place of "
          "{:g}. More ranks pay only where they save more than that in reading weights.",
          system.gpus_per_nvlink_domain, system.network_GBps, system.nvlink_GBps));
    }
  }
  const bool has_spares = std::ranges::any_of(
      alternatives, [](const Forecast* one) { return workload_of(*one).redundant_experts > 0; });
  if (most_skewed != nullptr && !has_spares && most_skewed->entry->plan.rank_skew > 1.25 &&
      workload_of(*most_skewed).routing != "uniform" &&
      workload_of(*most_skewed).routing != "gate") {
    notes.push_back(fmt::format(
        "At {} the busiest gets {:.1f} times the mean's rows, and the others wait for it. "
        "--redundant-experts shows what copies of the hot experts would gain.",
        counted(most_skewed->entry->ranks, "rank"), most_skewed->entry->plan.rank_skew));
  }
  std::erase(notes, "");
  return notes;
}

}  // namespace moebench
