#include "predict/prediction.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace moebench {
namespace {

ExchangeTimes gathering_times(const Deployment& deployment, const Exchange& exchange) {
  const System& system = deployment.system;
  const auto all_rows = [&](CollOp op, std::size_t row_bytes) {
    const auto bytes =
        static_cast<double>(exchange.ranks * exchange.tokens) * static_cast<double>(row_bytes);
    return predict_collective(system, {op, exchange.ranks, exchange.nodes, bytes},
                              deployment.library);
  };
  return {system.curves ? deployment.library : "nccl",
          all_rows(CollOp::allgather, exchange.shape.dispatch_row_bytes()),
          all_rows(CollOp::reduce_scatter, exchange.shape.value_row_bytes())};
}

ExchangeTimes exchange_times(const PlanEntry& entry, const Deployment& deployment,
                             const Exchange& exchange) {
  if (entry.ranks == 1) return {"none", {0, 0, 0}, {0, 0, 0}};
  const System& system = deployment.system;
  const bool gathers = entry.route == MoeRoute::allgather;
  ExchangeTimes times = gathers ? gathering_times(deployment, exchange)
                                : predict_exchange(system, deployment.library, exchange);
  if (!std::isnan(times.dispatch.us + times.combine.us)) return times;
  if (system.curves) {
    throw InputError("--system: {} has no cases of {}; give a run of 'moebench {}'", system.name,
                     gathers ? "allgather and reduce_scatter" : "dispatch and combine",
                     gathers ? "coll" : "moe");
  }
  throw InputError(
      "--library: {} stays within an NVLink domain of {:g} GPUs; lower --ranks, or leave "
      "--library out",
      deployment.library, system.gpus_per_nvlink_domain);
}

Prediction prediction_of(const PlanEntry& entry, const Deployment& deployment) {
  const Workload& workload = entry.workload;
  const FeedForward& feed_forward = workload.feed_forward;
  const Exchange exchange{workload.shape, workload.tokens,          entry.ranks,
                          entry.nodes,    entry.plan.steady_direct, entry.plan.steady_deduplicated};
  Prediction prediction{
      &entry, exchange_times(entry, deployment, exchange),
      predict_experts(deployment.system, exchange, feed_forward, entry.plan.work)};
  const std::size_t held = prediction.experts_held() * feed_forward.layers;
  const double bytes = static_cast<double>(held) * feed_forward.weights(workload.shape.hidden) *
                       bytes_of(feed_forward.format);
  if (bytes == 0) return prediction;
  prediction.weight_bytes = bytes;
  if (!std::isnan(deployment.free_bytes()))
    prediction.fits =
        bytes + static_cast<double>(entry.plan.memory_bytes) <= deployment.free_bytes();
  return prediction;
}

}  // namespace

Estimate Prediction::step() const {
  const std::size_t layers = entry->workload.feed_forward.layers;
  return layer() * (layers > 0 ? static_cast<double>(layers) : no_value);
}

double Prediction::tokens_per_second() const {
  return 1e6 * static_cast<double>(entry->workload.all_tokens()) /
         static_cast<double>(entry->ranks) / step().us;
}

std::vector<Prediction> make_predictions(std::span<const PlanEntry> entries,
                                         const Deployment& deployment) {
  std::vector<Prediction> predictions;
  for (const PlanEntry& entry : entries) predictions.push_back(prediction_of(entry, deployment));
  for (const Alternatives& alternatives : alternatives_in(predictions)) {
    if (const Prediction* chosen = choose_among(alternatives))
      predictions[chosen - predictions.data()].recommended = true;
  }
  return predictions;
}

std::vector<Alternatives> alternatives_in(std::span<const Prediction> predictions) {
  std::vector<Alternatives> jobs;
  std::map<std::array<std::size_t, 4>, std::size_t> places;
  for (const Prediction& prediction : predictions) {
    const Workload& workload = prediction.entry->workload;
    const auto [place, is_new] = places.insert(
        {{workload.tokens, workload.shape.hidden, workload.model_experts, workload.shape.topk},
         jobs.size()});
    if (is_new) jobs.emplace_back();
    jobs[place->second].push_back(&prediction);
  }
  return jobs;
}

const Prediction* choose_among(const Alternatives& alternatives) {
  Alternatives usable = alternatives;
  std::erase_if(usable, [](const Prediction* one) { return one->fits != true; });
  if (usable.empty()) return nullptr;
  const double most =
      std::ranges::max(usable, {}, &Prediction::tokens_per_second)->tokens_per_second();
  std::erase_if(usable,
                [&](const Prediction* one) { return one->tokens_per_second() < 0.97 * most; });
  return std::ranges::min(usable, {}, [](const Prediction* one) {
    return std::pair(one->entry->ranks, -one->tokens_per_second());
  });
}

}  // namespace moebench
