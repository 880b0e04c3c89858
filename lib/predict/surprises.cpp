#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "predict/prediction.hpp"
#include "predict/words.hpp"

namespace moebench {
namespace {

/// The first of the `wanted` alternatives that has the format and the route of `one`.
template <class Predicate>
const Prediction* twin_of(const Prediction& one, const Alternatives& alternatives,
                          const Predicate& wanted) {
  const auto found = std::ranges::find_if(alternatives, [&](const Prediction* other) {
    return other->entry->route == one.entry->route &&
           other->workload().shape.dtype == one.workload().shape.dtype && wanted(*other);
  });
  return found != alternatives.end() ? *found : nullptr;
}

std::string why_spares_cost(const Prediction& spared, const Prediction& plain) {
  const bool whole = !std::isnan(spared.experts.us);
  const double rise = whole ? percent_above(spared.layer().us, plain.layer().us)
                            : percent_above(spared.traffic_us(), plain.traffic_us());
  if (rise < 1) return "";
  const std::size_t ranks = spared.entry->ranks;
  const std::size_t slots = spared.workload().shape.experts;
  const std::size_t even = spared.experts_held() * ranks - spared.workload().model_experts;
  std::string text =
      fmt::format("At {} and {}, {} raise the time by {:.0f}%.", counted(ranks, "rank"),
                  counted(spared.workload().tokens, "token"),
                  counted(spared.workload().redundant_experts, "spare expert"), rise);
  const double crossing = percent_above(spared.entry->plan.steady_deduplicated.network,
                                        plain.entry->plan.steady_deduplicated.network);
  if (crossing > 5 && spared.traffic_us() > 1.02 * plain.traffic_us()) {
    text += fmt::format(
        " Balancing scatters the experts that a token picks together over more nodes, so {:.0f}% "
        "more rows cross the network.",
        crossing);
  }
  if (spared.experts.us > 1.01 * plain.experts.us) {
    text += fmt::format(" The fullest rank has the weights of {} to read in place of {}.",
                        counted(spared.experts_held(), "expert"), plain.experts_held());
  }
  if (slots % ranks != 0) {
    text += fmt::format(" The {} slots do not divide among the ranks; try {} spare, which do.",
                        slots, even);
  }
  const double before = plain.entry->plan.rank_skew;
  return text + (before < 1.1 ? " This routing had little skew to even out."
                              : fmt::format(" The skew goes from {:.2f} to {:.2f}.", before,
                                            spared.entry->plan.rank_skew));
}

}  // namespace

std::vector<std::string> surprises(const Alternatives& alternatives, const Deployment& deployment) {
  std::vector<std::string> notes;
  const Prediction* most_skewed = nullptr;
  const System& system = deployment.system;
  for (const Prediction* one : alternatives) {
    const PlanEntry& entry = *one->entry;
    const std::size_t slots = entry.workload.shape.experts;
    // The formats tell the same story.
    if (entry.workload.shape.dtype != alternatives[0]->workload().shape.dtype) continue;
    if (entry.workload.redundant_experts > 0) {
      const Prediction* plain = twin_of(*one, alternatives, [&](const Prediction& other) {
        return other.entry->ranks == entry.ranks && other.workload().redundant_experts == 0;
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
          slots, entry.ranks, one->experts_held(), one->experts_held() * entry.ranks - slots));
    } else if (most_skewed == nullptr ||
               entry.plan.rank_skew > most_skewed->entry->plan.rank_skew) {
      most_skewed = one;
    }
    const Prediction* inside = twin_of(*one, alternatives, [](const Prediction& other) {
      return other.entry->nodes == 1 && other.entry->ranks > 1;
    });
    if (inside != nullptr && entry.workload.tokens >= least_prefill_tokens &&
        one->experts.us > 1.2 * entry.plan.rank_skew * inside->experts.us) {
      notes.emplace_back(
          "In prefill the experts take longer on more ranks, although their rows stay the same. "
          "The "
          "measured kernels did so, in step with the tokens of all ranks; another engine may not.");
    }
    if (entry.nodes > 1 && inside != nullptr && !system.curves &&
        one->traffic_us() > 1.5 * inside->traffic_us()) {
      notes.push_back(fmt::format(
          "Traffic slows beyond {:g} ranks, where it meets a network of {:g} GB/s in place of "
          "{:g}. More ranks pay only where they save more than that in reading weights.",
          system.gpus_per_nvlink_domain, system.network_GBps, system.nvlink_GBps));
    }
  }
  const bool has_spares = std::ranges::any_of(
      alternatives, [](const Prediction* one) { return one->workload().redundant_experts > 0; });
  if (most_skewed != nullptr && !has_spares && most_skewed->entry->plan.rank_skew > 1.25 &&
      most_skewed->workload().routing != "uniform" && most_skewed->workload().routing != "gate") {
    notes.push_back(fmt::format(
        "At {} the busiest gets {:.1f} times the mean's rows, and the others wait for it. "
        "--redundant-experts shows what copies of the hot experts would gain.",
        counted(most_skewed->entry->ranks, "rank"), most_skewed->entry->plan.rank_skew));
  }
  std::erase(notes, "");
  return notes;
}

}  // namespace moebench
