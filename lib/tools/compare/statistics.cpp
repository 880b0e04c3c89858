#include "tools/compare/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "record/ranges.hpp"

// All arithmetic is on logarithms, so that a difference is a ratio.

namespace moebench {
namespace {

/// The chances of a false alarm that the cases share, by Bonferroni's correction. They leave some
/// of the promised 1% for data that is not normal; two runs against one are too few to keep it.
constexpr double usual_risk = 0.005;
constexpr double unusual_risk = 0.001;
/// With fewer cases, none says much about the others.
constexpr std::size_t least_to_pool = 3;
/// A case whose noise is this unlikely under the others' keeps its own.
constexpr double unusual_below = 0.01;
/// In median deviations: about 6 standard ones, which only a disturbance reaches.
constexpr double outlier_from = 9;
/// A case is the same only if its interval rules out this much more than the tolerance.
constexpr double same_margin = 0.05;

/// The noise of one case's difference: the variance of a sample or a run, times `share`.
struct Noise {
  std::size_t index = 0;
  Variance unit;
  double share = 0;
};

class Limits {
 public:
  explicit Limits(double chance) : chance_(chance) {}

  double at(double freedom) {
    // With one degree of freedom, no change short of a doubling would ever show.
    const double step = freedom < 8 ? 0.5 : freedom < 24 ? 1 : freedom < 64 ? 4 : 32;
    const double rounded = std::clamp(step * std::floor(freedom / step + 1e-6), 2.0, 512.0);
    double& limit = known_[rounded];
    if (limit == 0) limit = t_limit(chance_, rounded);
    return limit;
  }

 private:
  double chance_;
  std::map<double, double> known_;
};

/// Widens each case's margin to what its noise calls for. Few samples say little of their own
/// variance, so it is drawn towards that of the other cases, unless it is clearly larger.
void allow_for(std::span<const Noise> noises, std::vector<double>& margins) {
  const Variance common = common_variance(mapped(noises, &Noise::unit));
  std::vector<const Noise*> unusual;
  Limits limits(usual_risk / static_cast<double>(noises.size()));
  const auto widen = [&](const Noise& noise, Variance unit, Limits& own) {
    double& margin = margins[noise.index];
    margin = std::max(margin, own.at(unit.freedom) * std::sqrt(unit.value * noise.share));
  };
  for (const Noise& noise : noises) {
    const Variance& own = noise.unit;
    if (common.freedom > 0 && own.value > common.value &&
        f_tail(own.value / common.value, own.freedom, common.freedom) < unusual_below) {
      unusual.push_back(&noise);
      continue;
    }
    const double freedom = own.freedom + common.freedom;
    widen(noise, {(own.value * own.freedom + common.value * common.freedom) / freedom, freedom},
          limits);
  }
  Limits strict(unusual_risk / static_cast<double>(std::max<std::size_t>(unusual.size(), 1)));
  for (const Noise* noise : unusual) widen(*noise, noise->unit, strict);
}

double centre_of(const std::vector<Timing>& runs) {
  double sum = 0;
  for (const Timing& run : runs) sum += run.centre;
  return sum / static_cast<double>(runs.size());
}

/// Between samples, with Welch's degrees of freedom. Its share is 0 if a run has only one.
Noise within_runs(const TimingPair& pair, std::size_t index) {
  double variance = 0;
  double share = 0;
  double doubt = 0;
  double freedom = 0;
  for (const auto& runs : pair) {
    const double weight = std::pow(static_cast<double>(runs.size()), -2);
    for (const Timing& run : runs) {
      if (run.kept < 2) return {};
      variance += weight * run.variance;
      share += weight / run.kept;
      doubt += std::pow(weight * run.variance, 2) / (run.kept - 1);
      freedom += run.kept - 1;
    }
  }
  return {index, {variance / share, doubt > 0 ? variance * variance / doubt : freedom}, share};
}

bool is_repeated(const TimingPair& pair) { return pair[0].size() + pair[1].size() > 2; }

/// `offset_of` says how far a run of a side lies from that side's mean.
template <class OffsetOf>
Noise between_runs(const TimingPair& pair, std::size_t index, const OffsetOf& offset_of) {
  Noise noise{.index = index};
  for (const std::size_t side : {0, 1}) {
    const auto runs = static_cast<double>(pair[side].size());
    for (const Timing& run : pair[side]) noise.unit.value += std::pow(offset_of(side, run), 2);
    noise.unit.freedom += runs - 1;
    noise.share += 1 / runs;
  }
  noise.unit.value /= noise.unit.freedom;
  return noise;
}

/// A run that is slow throughout moves all cases alike. That is one observation however many they
/// are, so it gets a margin of its own, which pooling the cases cannot narrow.
void allow_for_run_shifts(std::span<const TimingPair> cases, std::vector<double>& margins) {
  std::array<std::map<std::size_t, std::vector<double>>, 2> offsets;
  for (const TimingPair& pair : cases) {
    for (const std::size_t side : {0, 1}) {
      if (pair[side].size() < 2) continue;
      for (const Timing& run : pair[side])
        offsets[side][run.run].push_back(run.centre - centre_of(pair[side]));
    }
  }
  std::array<std::map<std::size_t, double>, 2> shifts;
  for (const std::size_t side : {0, 1}) {
    for (const auto& [run, values] : offsets[side])
      shifts[side][run] = values.size() < least_to_pool ? 0 : Distribution(values).median();
  }
  Limits limits(usual_risk);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (!is_repeated(cases[i])) continue;
    const Noise noise = between_runs(
        cases[i], i, [&](std::size_t side, const Timing& run) { return shifts[side][run.run]; });
    margins[i] = std::hypot(
        margins[i], limits.at(noise.unit.freedom) * std::sqrt(noise.unit.value * noise.share));
  }
}

/// Half of each case's interval; negative where nothing tells.
std::vector<double> margins_of(std::span<const TimingPair> cases) {
  std::vector<Noise> samples;
  std::vector<Noise> runs;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const TimingPair& pair = cases[i];
    if (const Noise noise = within_runs(pair, i); noise.share > 0) samples.push_back(noise);
    if (!is_repeated(pair)) continue;
    runs.push_back(between_runs(pair, i, [&](std::size_t side, const Timing& run) {
      return run.centre - centre_of(pair[side]);
    }));
  }
  std::vector<double> margins(cases.size(), -1);
  allow_for(runs, margins);
  allow_for_run_shifts(cases, margins);
  // Runs that agree by chance do not make their samples less noisy.
  allow_for(samples, margins);
  return margins;
}

/// The variance of a median whose interval is mostly a gap between two speeds, and otherwise 0. The
/// mean would seem certain, while the other side may have lost its slow speed to the trimming.
double variance_if_bimodal(std::span<const double> sorted) {
  // Among fewer, such a gap is common by chance.
  if (sorted.size() < 12) return 0;
  const auto [low, high] = Distribution(sorted).median_interval();
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    if (sorted[i - 1] >= low && sorted[i] <= high && sorted[i] - sorted[i - 1] > 0.5 * (high - low))
      return std::pow((high - low) / (2 * 1.96), 2);
  }
  return 0;
}

Change classify(double ratio, Interval interval, double tolerance_percent) {
  // A ratio of exactly the tolerance is within it, however it was rounded.
  const double allowed = 1 + tolerance_percent / 100 + 1e-12;
  if (ratio > allowed && !(interval.low <= 1)) return Change::slower;
  if (1 / ratio > allowed && !(interval.high >= 1)) return Change::faster;
  const double doubtful = allowed + same_margin;
  return interval.high > doubtful || 1 / interval.low > doubtful ? Change::too_noisy : Change::same;
}

}  // namespace

Timing summarise_times(std::span<const double> times, std::size_t run) {
  std::vector<double> values(times.begin(), times.end());
  std::erase_if(values, [](double time) { return !(time > 0 && std::isfinite(time)); });
  Timing timing{.samples = values.size(), .median = Distribution(values).median(), .run = run};
  if (values.empty()) return timing;
  std::sort(values.begin(), values.end());
  for (double& value : values) value = std::log(value / timing.median);

  // Yuen's trimmed mean, but only what lies far out is cut. Disturbances slow a sample; cutting the
  // fast end of a short series too would take either of two common speeds for the only one.
  const std::size_t count = values.size();
  const std::size_t most_slow = count < 5 ? 0 : (count + 1) / 4;
  const std::size_t most_fast = count / 16;
  const double far =
      outlier_from * distribution_of(values, [](double x) { return std::abs(x); }).median();
  std::size_t first = 0;
  std::size_t last = count - 1;
  while (first < most_fast && values[first] < -far) ++first;
  while (count - 1 - last < most_slow && values[last] > far) --last;
  timing.kept = static_cast<double>(last - first + 1);
  timing.centre = std::log(timing.median) +
                  Distribution(std::span(values).subspan(first, last - first + 1)).mean();
  if (count < 2) return timing;
  const double bimodal = variance_if_bimodal(values);
  for (double& value : values) value = std::clamp(value, values[first], values[last]);
  const double mean = Distribution(values).mean();
  for (const double value : values)
    timing.variance += std::pow(value - mean, 2) / (timing.kept * (timing.kept - 1));
  if (bimodal > 4 * timing.variance) timing.variance = bimodal;
  return timing;
}

double median_of_runs(std::span<const Timing> runs) {
  return distribution_of(runs, &Timing::median).median();
}

std::vector<Judgement> judge_timings(std::span<const TimingPair> cases, double tolerance_percent) {
  const std::vector<double> margins = margins_of(cases);
  std::vector<Judgement> judgements(cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Judgement& judgement = judgements[i];
    judgement.ratio = median_of_runs(cases[i][1]) / median_of_runs(cases[i][0]);
    if (margins[i] >= 0) {
      const double shift = centre_of(cases[i][1]) - centre_of(cases[i][0]);
      judgement.interval = {std::min(judgement.ratio, std::exp(shift - margins[i])),
                            std::max(judgement.ratio, std::exp(shift + margins[i]))};
    }
    judgement.change = classify(judgement.ratio, judgement.interval, tolerance_percent);
  }
  return judgements;
}

}  // namespace moebench
