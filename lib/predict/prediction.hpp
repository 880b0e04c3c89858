#pragma once

#include <span>
#include <string>
#include <vector>

#include "predict/plan.hpp"
#include "predict/times.hpp"
#include "text/json.hpp"

namespace moebench {

/// What a plan is predicted for.
struct Deployment {
  System system;
  std::string library;
  /// The memory of a GPU that is kept for all that the plan leaves out.
  double reserved_bytes = 0;

  double free_bytes() const { return system.memory_bytes - reserved_bytes; }
};

/// The predictions for one entry of a plan. Figures are NaN where the model or system lacks a fact.
struct Prediction {
  const PlanEntry* entry = nullptr;
  ExchangeTimes exchange;
  Estimate experts;
  /// The routed experts of the fullest rank, over all MoE layers.
  double weight_bytes = no_value;
  /// Nothing if the weights or the memory are not known.
  std::optional<bool> fits;
  bool recommended = false;

  const Workload& workload() const { return entry->workload; }
  /// By the fullest rank, in each layer.
  std::size_t experts_held() const { return ceil_div(workload().shape.experts, entry->ranks); }
  double traffic_us() const { return exchange.dispatch.us + exchange.combine.us; }
  Estimate layer() const { return exchange.dispatch + experts + exchange.combine; }
  /// All MoE layers.
  Estimate step() const;
  /// For each GPU, if a step were nothing but its MoE layers.
  double tokens_per_second() const;
};

/// One for each entry, which must outlive it. Throws InputError if the library cannot serve one.
std::vector<Prediction> make_predictions(std::span<const PlanEntry> entries,
                                         const Deployment& deployment);

/// The ways of running one job, of which one is recommended: they differ only in ranks, format,
/// route and spare experts.
using Alternatives = std::vector<const Prediction*>;
std::vector<Alternatives> alternatives_in(std::span<const Prediction> predictions);
/// Of those that fit, the fewest ranks that come within 3% of the most tokens a second for each
/// GPU. Null if none fits, or if that cannot be told.
const Prediction* choose_among(const Alternatives& alternatives);

/// Adds the predictions to the objects of `plan_json`.
void add_predictions(OrderedJson& list, std::span<const Prediction> predictions,
                     const Deployment& deployment);
/// For a terminal: a table for each job, and then the advice.
std::string prediction_text(std::span<const Prediction> predictions, const Deployment& deployment);

/// A paragraph that names the choice and its reason, or what keeps one from being made.
std::string recommendation(const Alternatives& alternatives, const Deployment& deployment);
/// Why times change as they do, where a reader might expect otherwise.
std::vector<std::string> surprises(const Alternatives& alternatives, const Deployment& deployment);

}  // namespace moebench
