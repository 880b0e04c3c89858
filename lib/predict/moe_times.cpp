#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"
#include "predict/fits.hpp"
#include "predict/run_curves.hpp"
#include "predict/times.hpp"

namespace moebench {
namespace {

struct Library {
  std::string_view name;
  std::string_view kernel;
  LinkLoad Exchange::* rows;
  /// Of the dispatch that was measured.
  Dtype dtype;
  bool needs_nvl72 = false;
};

constexpr auto gpu_libraries =
    std::to_array<Library>({{"deepep-ll", "low_latency", &Exchange::direct, Dtype::fp8},
                            {"deepep-normal", "normal", &Exchange::deduplicated, Dtype::fp8},
                            {"nvl72", "nvl72", &Exchange::deduplicated, Dtype::nvfp4, true}});

double leg_us(const Fitted<LegTerms>& fit, const System& system, const Exchange& exchange,
              LinkLoad rows, std::size_t row_bytes) {
  // An H100's. A block serves whole experts.
  constexpr double multiprocessors = 132;
  const LegTerms& terms = fit.terms;
  const auto experts = static_cast<double>(exchange.shape.experts);
  const auto hidden = static_cast<double>(exchange.shape.hidden);
  const double latency = terms.latency_us + terms.doubling_us * std::log2(exchange.ranks) +
                         (terms.expert_ns * experts + terms.channel_ns * hidden) / 1e3;

  const LinkLoad bytes = rows * static_cast<double>(row_bytes);
  const double node_rate =
      rate_on_link(terms.node_GBs, fit.origin().nvlink_GBps, system.nvlink_GBps);
  const double link_ns =
      std::max(bytes.node / node_rate, bytes.network / (terms.network_share * system.network_GBps));
  const auto own_bytes = static_cast<double>(exchange.tokens * exchange.shape.value_row_bytes());
  const double work_ns =
      link_ns + terms.row_ns * (rows.node + rows.network) + own_bytes / terms.token_GBs;
  const double blocks = std::ceil(experts / std::ceil(experts / multiprocessors));
  const double blocks_ns = own_bytes / blocks / terms.block_GBs;
  return blend(latency, blend(work_ns, blocks_ns, 1.5) / 1e3, terms.overlap);
}

Estimate predict_leg(const System& system, const Library& library, const Exchange& exchange,
                     bool combines) {
  const MoeShape& shape = exchange.shape;
  const std::size_t row_bytes = combines ? shape.value_row_bytes() : shape.dispatch_row_bytes();
  const std::string kernel =
      fmt::format("{}_{}", library.kernel, combines ? "combine" : "dispatch");
  const LinkLoad rows = exchange.*library.rows;
  const Fitted<LegTerms>* fit = &find_fit(leg_fits, kernel, system);
  double us = leg_us(*fit, system, exchange, {rows.node, 0}, row_bytes);
  std::string subject = fmt::format("{} was", library.name);
  if (exchange.nodes > 1) {
    fit = &find_fit(leg_fits, kernel + "_across", system);
    us = std::max(us, leg_us(*fit, system, exchange, rows, row_bytes));
    subject = fmt::format("{} across nodes was", library.name);
  }
  Estimate time = fit->around(us);
  fit->note_borrowing(time, subject, system);
  time.extrapolate(subject, fit->measured.ranks, static_cast<double>(exchange.ranks), "ranks");
  time.extrapolate(subject, fit->measured.tokens, static_cast<double>(exchange.tokens), "tokens");
  time.extrapolate(subject, fit->measured.hidden, static_cast<double>(shape.hidden), "channels");
  if (!combines && shape.dtype != library.dtype) {
    time.extrapolate(
        fmt::format("{} was measured with {} tokens", library.name, name_of(library.dtype)));
  }
  return time;
}

ExchangeTimes on_library(const System& system, const std::string& name, const Exchange& exchange) {
  if (system.curves) return system.curves->exchange(system, name, exchange);
  const Library& library = *std::ranges::find(gpu_libraries, name, &Library::name);
  if (library.needs_nvl72 && exchange.nodes > 1) return {name};
  return {name, predict_leg(system, library, exchange, false),
          predict_leg(system, library, exchange, true)};
}

/// The rate of the products that weights of this format allow.
double teraflops(const System& system, WeightFormat format) {
  const double own =
      format == WeightFormat::mxfp4 || format == WeightFormat::nvfp4 ? system.fp4_TFLOPS
      : format == WeightFormat::fp8 || format == WeightFormat::mxfp8 ? system.fp8_TFLOPS
                                                                     : no_value;
  return std::isnan(own) ? system.bf16_TFLOPS : own;
}

}  // namespace

std::vector<std::string> libraries_of(const System& system) {
  if (system.curves) return system.curves->backends("dispatch");
  std::vector<std::string> names;
  for (const Library& library : gpu_libraries) {
    if (!library.needs_nvl72 || find_system(system.base)->spans_nodes())
      names.emplace_back(library.name);
  }
  return names;
}

ExchangeTimes predict_exchange(const System& system, std::string_view library,
                               const Exchange& exchange) {
  if (library != best_library) return on_library(system, std::string(library), exchange);
  // No other library was measured across the hosts of an NVLink domain.
  if (!system.curves && exchange.nodes == 1 && find_system(system.base)->spans_nodes() &&
      static_cast<double>(exchange.ranks) > find_system(system.base)->gpus_per_node) {
    return on_library(system, "nvl72", exchange);
  }
  ExchangeTimes best;
  double lowest = no_limit;
  for (const std::string& name : libraries_of(system)) {
    ExchangeTimes times = on_library(system, name, exchange);
    const double high = times.dispatch.high + times.combine.high;
    if (high < lowest) {
      lowest = high;
      best = std::move(times);
    }
  }
  return best;
}

Estimate predict_experts(const System& system, const Exchange& exchange,
                         const FeedForward& feed_forward,
                         const std::vector<std::vector<ExpertWork>>& draws) {
  if (system.base.empty() || feed_forward.intermediate == 0) return {};
  const std::string phase = exchange.tokens < least_prefill_tokens ? "decode" : "prefill";
  const Fitted<ExpertTerms>& fit = find_fit(expert_fits, phase, system);
  const ExpertTerms& terms = fit.terms;
  const double weights = feed_forward.weights(exchange.shape.hidden);
  const double expert_us =
      weights * bytes_of(feed_forward.format) / (terms.memory_share * system.memory_GBps * 1e3);
  const double row_us =
      2 * weights / (terms.compute_share * teraflops(system, feed_forward.format) * 1e6);
  double sum = 0;
  for (const std::vector<ExpertWork>& ranks : draws) {
    double slowest = 0;
    for (const auto& [active, rows] : ranks) {
      slowest = std::max(slowest, blend(expert_us * static_cast<double>(active),
                                        row_us * static_cast<double>(rows), terms.overlap));
    }
    sum += slowest;
  }
  const double scan_us =
      terms.scan_ns * static_cast<double>(exchange.tokens * exchange.ranks) / 1e3;
  Estimate time = fit.around(terms.latency_us + scan_us + sum / static_cast<double>(draws.size()));
  const std::string subject = fmt::format("experts in {} were", phase);
  fit.note_borrowing(time, subject, system);
  time.extrapolate(subject, fit.measured.ranks, static_cast<double>(exchange.ranks), "ranks");
  time.extrapolate(subject, fit.measured.tokens, static_cast<double>(exchange.tokens), "tokens");
  constexpr std::size_t measured_width = 2048;
  if (feed_forward.format != WeightFormat::fp8 || feed_forward.intermediate != measured_width ||
      static_cast<double>(exchange.shape.hidden) != fit.measured.hidden.most) {
    time.extrapolate("experts were measured in DeepSeek-V3's shape with fp8 weights");
  }
  return time;
}

}  // namespace moebench
