#include "series/primitives/plan.hpp"

#include "base/single_rank.hpp"
#include "base/units.hpp"
#include "kernels/cpu/probe.hpp"
#include "measure/device/free_memory.hpp"
#include "record/keys.hpp"
#include "series/primitives/series_data.hpp"

namespace moebench {
namespace {

/// The harness probes bandwidth on data that it has read before, and a last-level cache keeps much
/// more of that than of data just written. This puts the input in the same state.
void warm_cache(std::span<const std::byte> input) {
  constexpr int passes = 4;
  for (int pass = 0; pass < passes; ++pass)
    cpu::read_all(input.first(input.size() - input.size() % cpu::probe_unit_bytes), 8);
}

class SeriesTrial : public Trial {
 public:
  SeriesTrial(const SeriesProblem& problem, const SeriesRoute& route, const SeriesContext& context,
              std::shared_ptr<const SeriesData> data)
      : host_(context.host),
        before_sample_(context.before_sample),
        baseline_(route.baseline),
        data_(std::move(data)),
        runner_(route.backend->prepare(problem)) {}

  Device& device() override { return host_; }
  Queue* timed_queue() override { return nullptr; }

  void prepare(const Turn& turn) override {
    before_sample_();
    runner_->spoil_results();
    if (turn.refill) data_->write_input(turn.variant, runner_->input());
    runner_->expect_run();
    warm_cache(std::as_bytes(runner_->input()));
  }
  void run(const Turn& /*turn*/, Timer& /*timer*/) override { gpu_seconds_ = runner_->run(); }
  void annotate(const Turn& /*turn*/, Timer& timer) override {
    if (gpu_seconds_) timer.note(keys::gpu_us, 1e6 * *gpu_seconds_);
    if (baseline_) timer.note(keys::reference_us, data_->reference_us());
  }
  Fault check(const Turn& turn) override { return data_->check(turn.variant, runner_->output()); }

 private:
  Device& host_;
  std::function<void()> before_sample_;
  bool baseline_;
  std::shared_ptr<const SeriesData> data_;
  std::unique_ptr<SeriesRunner> runner_;
  std::optional<double> gpu_seconds_;
};

}  // namespace

SeriesProblem parse_problem(Primitive primitive, std::string_view shape, std::string_view what) {
  const std::vector<std::string> parts = split(lower(trim(shape)), 'x');
  if (parts.size() != 2) {
    throw InputError("{}: '{}' is not a shape; give series x values, as in 1000x3900", what,
                     excerpt(shape));
  }
  const SeriesShape parsed{parse_count(parts[0], what, 1, gib / 4),
                           parse_count(parts[1], what, 1, 4 * gib)};
  const std::size_t least =
      primitive == Primitive::rolling_sumsq ? usual_window : shortest_length(primitive);
  if (parsed.length < least) {
    throw InputError("{}: the series of {} are too short for {}, which needs {} values or more",
                     what, parsed.text(), name_in(primitive_names, primitive), least);
  }
  if (parsed.series * parsed.length > 1024 * gib)
    throw InputError("{}: {} cannot fit in memory; use a smaller shape", what, parsed.text());
  return standard_problem(primitive, parsed);
}

Experiment plan_primitive(const SeriesProblem& problem, const SeriesContext& context) {
  const std::size_t input_bytes = problem.input_count() * sizeof(float);
  const std::size_t output_bytes =
      problem.statistics_count() * sizeof(double) + problem.windows_count() * sizeof(float);
  CaseRecord record{.key = {"primitives", name_in(primitive_names, problem.primitive), "", 1, 1,
                            "fp32", input_bytes, context.axes},
                    .participants = 1};
  record.key.axes[keys::shape] = problem.shape.text();
  Experiment experiment{.title = record.key.op + " " + problem.shape.text(),
                        .size_options = "--shape"};
  // The trials share the data, which goes when they do.
  const auto shared = std::make_shared<std::weak_ptr<const SeriesData>>();
  double data_bytes = SeriesData::bytes_for(problem);
  for (const SeriesRoute& route : context.routes) {
    PlannedCase step{record};
    step.record.key.backend = route.name;
    if (route.threads > 0) step.record.facts[keys::threads] = static_cast<double>(route.threads);
    // The harness probes the bandwidth of one thread, which bounds no other route.
    if (route.baseline)
      step.demand = {static_cast<double>(input_bytes), static_cast<double>(output_bytes)};
    Candidate candidate{.steps = {step}, .skip_reason = route.skip_reason};
    candidate.memory.private_bytes = static_cast<double>(input_bytes + output_bytes) +
                                     (route.backend ? std::exchange(data_bytes, 0) : 0);
    candidate.make = [problem, route, context, shared](Ranks& /*team*/) {
      auto data = shared->lock();
      if (!data) *shared = data = std::make_shared<const SeriesData>(problem, context.seed);
      return std::make_unique<SeriesTrial>(problem, route, context, std::move(data));
    };
    experiment.candidates.push_back(std::move(candidate));
  }
  return experiment;
}

void require_memory(const Experiment& experiment, double reserved_bytes) {
  const double need = experiment.memory().host_bytes() + reserved_bytes;
  const double free = free_memory();
  if (need <= 0.95 * free) return;
  throw InputError("{} needs {} of memory, and {} is free; use a smaller shape", experiment.title,
                   format_bytes(static_cast<std::size_t>(need)),
                   format_bytes(static_cast<std::size_t>(free)));
}

std::unique_ptr<Ranks> single_rank() { return std::make_unique<SingleRank>(); }

}  // namespace moebench
