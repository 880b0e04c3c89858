#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "predict/forecast.hpp"
#include "predict/words.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

/// As much of a layer as can be predicted.
Estimate known_part(const Forecast& forecast) {
  return std::isnan(forecast.experts.us) ? forecast.exchange.dispatch + forecast.exchange.combine
                                         : forecast.layer();
}

std::vector<Cell> forecast_row(const Forecast& forecast, bool names_routing) {
  const PlanEntry& entry = *forecast.entry;
  const Workload& workload = entry.workload;
  const std::size_t spare = workload.redundant_experts;
  const auto time = [](const Estimate& estimate) { return figure(rounded_us(estimate.us)); };
  return {entry.ranks,
          entry.nodes,
          figure(spare > 0 ? fmt::format("+{}", spare) : ""),
          name_of(workload.shape.dtype),
          forecast.exchange.library,
          fixed(entry.plan.rank_skew, 2),
          time(forecast.exchange.dispatch),
          time(forecast.experts),
          time(forecast.exchange.combine),
          time(known_part(forecast)),
          figure(range_of(known_part(forecast))),
          fixed(forecast.weight_bytes / 1e9, 1),
          !forecast.fits.has_value() ? ""
          : *forecast.fits           ? "yes"
                                     : "NO",
          fixed(forecast.step().us / 1e3, 1),
          fixed(forecast.tokens_per_second(), 0),
          entry.route ? name_in(moe_route_names, *entry.route) : "",
          names_routing ? workload.routing : "",
          forecast.recommended ? "<- this" : ""};
}

std::string forecast_table(const Alternatives& alternatives) {
  const Workload& workload = alternatives[0]->entry->workload;
  const FeedForward& feed_forward = workload.feed_forward;
  const bool one_routing = std::ranges::all_of(alternatives, [&](const Forecast* one) {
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
  for (const Forecast* one : alternatives) table.add(forecast_row(*one, !one_routing));
  return fmt::format("\n{}\n{}", title, table.without_empty_columns().plain());
}

}  // namespace

void add_forecasts(OrderedJson& list, std::span<const Forecast> forecasts,
                   const Deployment& deployment) {
  for (std::size_t i = 0; const Forecast& forecast : forecasts) {
    OrderedJson& json = list[i++];
    const FeedForward& feed_forward = forecast.entry->workload.feed_forward;
    json["system"] = deployment.system.name;
    json["library"] = forecast.exchange.library;
    add_estimate(json, "dispatch_", forecast.exchange.dispatch);
    add_estimate(json, "combine_", forecast.exchange.combine);
    add_estimate(json, "experts_", forecast.experts);
    add_estimate(json, "layer_", forecast.layer());
    add_estimate(json, "step_", forecast.step());
    add_extrapolation(json, forecast.layer());
    json["moe_layers"] = feed_forward.layers > 0 ? OrderedJson(feed_forward.layers) : OrderedJson();
    json["weight_dtype"] = name_in(weight_format_names, feed_forward.format);
    const double bytes = forecast.weight_bytes;
    // A double holds the largest, which no integer would.
    json["weight_bytes"] = bytes < 1e18 ? OrderedJson(std::llround(bytes)) : OrderedJson(bytes);
    json["fits"] = forecast.fits.has_value() ? OrderedJson(*forecast.fits) : OrderedJson();
    json["tokens_per_second_per_gpu"] = four_decimals(forecast.tokens_per_second());
    json["recommended"] = forecast.recommended;
  }
}

std::string forecast_text(std::span<const Forecast> forecasts, const Deployment& deployment) {
  const std::vector<Alternatives> jobs = alternatives_in(forecasts);
  std::string text = describe_system(deployment.system);
  for (const Alternatives& job : jobs) text += forecast_table(job);
  text +=
      "\n"
      "skew           the rows of the busiest rank over the mean; the slowest rank sets the time\n"
      "dispatch ...   predicted us; the range is of their sum, and should hold 80% of "
      "measurements\n";
  if (std::ranges::any_of(forecasts, [](const Forecast& one) {
        return one.experts.us > 0 && one.workload().tokens >= least_prefill_tokens;
      })) {
    text += fmt::format(
        "experts        above {} tokens on prefill kernels, whose fixed cost is far above "
        "decode's\n",
        least_prefill_tokens - 1);
  }
  if (forecasts[0].fits.has_value()) {
    text +=
        "weights GB     the fullest rank's routed experts, over all MoE layers\n"
        "step ms        all MoE layers, one after the other\n"
        "tokens/s       for each GPU, if a step were nothing else; so a server does fewer\n";
  }
  std::set<std::string> reasons;
  for (const Forecast& forecast : forecasts) {
    for (const std::string& reason : forecast.layer().extrapolation) reasons.insert(reason);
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
