#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "predict/prediction.hpp"
#include "predict/words.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

/// As much of a layer as can be predicted.
Estimate known_part(const Prediction& prediction) {
  return std::isnan(prediction.experts.us)
             ? prediction.exchange.dispatch + prediction.exchange.combine
             : prediction.layer();
}

std::vector<Cell> prediction_row(const Prediction& prediction, bool names_routing) {
  const PlanEntry& entry = *prediction.entry;
  const Workload& workload = entry.workload;
  const std::size_t spare = workload.redundant_experts;
  const auto time = [](const Estimate& estimate) { return figure(rounded_us(estimate.us)); };
  return {entry.ranks,
          entry.nodes,
          figure(spare > 0 ? fmt::format("+{}", spare) : ""),
          name_of(workload.shape.dtype),
          prediction.exchange.library,
          fixed(entry.plan.rank_skew, 2),
          time(prediction.exchange.dispatch),
          time(prediction.experts),
          time(prediction.exchange.combine),
          time(known_part(prediction)),
          figure(range_of(known_part(prediction))),
          fixed(prediction.weight_bytes / 1e9, 1),
          !prediction.fits.has_value() ? ""
          : *prediction.fits           ? "yes"
                                       : "NO",
          fixed(prediction.step().us / 1e3, 1),
          fixed(prediction.tokens_per_second(), 0),
          entry.route ? name_in(moe_route_names, *entry.route) : "",
          names_routing ? workload.routing : "",
          prediction.recommended ? "<- this" : ""};
}

std::string prediction_table(const Alternatives& alternatives) {
  const Workload& workload = alternatives[0]->entry->workload;
  const FeedForward& feed_forward = workload.feed_forward;
  const bool one_routing = std::ranges::all_of(alternatives, [&](const Prediction* one) {
    return one->entry->workload.routing == workload.routing;
  });
  std::string title = fmt::format("{}: {} a rank, hidden {}, top-{} of {}", excerpt(workload.model),
                                  counted(workload.tokens, "token"), workload.shape.hidden,
                                  workload.shape.topk, counted(workload.model_experts, "expert"));
  if (feed_forward.layers > 0) title += " in " + counted(feed_forward.layers, "layer");
  title += fmt::format(", {} weights", name_in(weight_format_names, feed_forward.format));
  if (one_routing) title += ", routing " + one_line(workload.routing);
  Table table({"ranks", "nodes", "spare", "dtype", "library", "skew", "dispatch", "experts",
               "combine", std::isnan(alternatives[0]->experts.us) ? "both" : "layer", "range",
               "weights GB", "fits", "step ms", "tokens/s", "route", "routing", "choice"});
  for (const Prediction* one : alternatives) table.add(prediction_row(*one, !one_routing));
  return fmt::format("\n{}\n{}", title, table.without_empty_columns().plain());
}

}  // namespace

void add_predictions(OrderedJson& list, std::span<const Prediction> predictions,
                     const Deployment& deployment) {
  for (std::size_t i = 0; const Prediction& prediction : predictions) {
    OrderedJson& json = list[i++];
    const FeedForward& feed_forward = prediction.entry->workload.feed_forward;
    json["system"] = deployment.system.name;
    json["library"] = prediction.exchange.library;
    add_estimate(json, "dispatch_", prediction.exchange.dispatch);
    add_estimate(json, "combine_", prediction.exchange.combine);
    add_estimate(json, "experts_", prediction.experts);
    add_estimate(json, "layer_", prediction.layer());
    add_estimate(json, "step_", prediction.step());
    add_extrapolation(json, prediction.layer());
    json["moe_layers"] = feed_forward.layers > 0 ? OrderedJson(feed_forward.layers) : OrderedJson();
    json["weight_dtype"] = name_in(weight_format_names, feed_forward.format);
    const double bytes = prediction.weight_bytes;
    // A double holds the largest, which no integer would.
    json["weight_bytes"] = bytes < 1e18 ? OrderedJson(std::llround(bytes)) : OrderedJson(bytes);
    json["fits"] = prediction.fits.has_value() ? OrderedJson(*prediction.fits) : OrderedJson();
    json["tokens_per_second_per_gpu"] = four_decimals(prediction.tokens_per_second());
    json["recommended"] = prediction.recommended;
  }
}

std::string prediction_text(std::span<const Prediction> predictions, const Deployment& deployment) {
  const std::vector<Alternatives> jobs = alternatives_in(predictions);
  std::string text = describe_system(deployment.system);
  for (const Alternatives& job : jobs) text += prediction_table(job);
  text +=
      "\n"
      "skew           the rows of the busiest rank over the mean; the slowest rank sets the time\n"
      "dispatch ...   predicted us; the range is of their sum, and should hold 80% of "
      "measurements\n";
  if (std::ranges::any_of(predictions, [](const Prediction& one) {
        return one.experts.us > 0 && one.workload().tokens >= least_prefill_tokens;
      })) {
    text += fmt::format(
        "experts        above {} tokens on prefill kernels, whose fixed cost is far above "
        "decode's\n",
        least_prefill_tokens - 1);
  }
  if (predictions[0].fits.has_value()) {
    text +=
        "weights GB     the fullest rank's routed experts, over all MoE layers\n"
        "step ms        all MoE layers, one after the other\n"
        "tokens/s       for each GPU, if a step were nothing else; so a server does fewer\n";
  }
  std::set<std::string> reasons;
  for (const Prediction& prediction : predictions) {
    for (const std::string& reason : prediction.layer().extrapolation) reasons.insert(reason);
  }
  text += extrapolation_note(reasons);

  std::string left_out =
      "Left out: attention and its cache above all, and also shared experts, dense layers, and any "
      "overlap of traffic with products.";
  if (!std::isnan(deployment.free_bytes())) {
    left_out +=
        fmt::format(" --reserve keeps {} for them, which leaves {} for experts and tokens.",
                    gigabytes(deployment.reserved_bytes), gigabytes(deployment.free_bytes()));
  }
  text += paragraph_of(left_out);
  // Jobs that differ in tokens often have the same things to say.
  std::set<std::string> said;
  const auto say = [&](const std::string& words) {
    if (said.insert(words).second) text += paragraph_of(words);
  };
  for (const Alternatives& job : jobs) std::ranges::for_each(surprises(job, deployment), say);
  for (const Alternatives& job : jobs) say(recommendation(job, deployment));
  return text;
}

}  // namespace moebench
