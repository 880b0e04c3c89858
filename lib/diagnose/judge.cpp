#include "diagnose/judge.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

namespace moebench {
namespace {

using Grade = LinkVerdict::Grade;
using Basis = LinkVerdict::Basis;

// Shares of the expected rate. They put a loss of 25% several deviations from either error when a
// test has 5% noise. A link that is 20% slower in every test is found even if it was built so.
constexpr double cleared_from = 0.92;   // One retest this good clears a suspect.
constexpr double suspect_below = 0.87;  // It is tested again, alone.
constexpr double low_below = 0.85;      // It counts against its ends, but is no finding itself.
constexpr double slow_below = 0.83;

// Noise lowers these limits further, by so many deviations, and so makes a verdict more lenient.
constexpr double low_deviations = 2;
constexpr double retest_deviations = 4;
/// The share of healthy runs in which the worst link of all may pass for slow without a retest.
constexpr double false_alarm_rate = 1.0 / 300;

/// The ordinary links that are retested among the suspects, to show what is normal alone.
constexpr std::size_t control_links = 4;
/// This keeps the retests linear in the number of ends, however many links are slow.
constexpr int suspects_per_end = 8;
/// Beside an end's worst suspects, a few of its mildest, as those may have another cause, or none.
constexpr int mild_suspects_per_end = 2;

/// The deviations below the mean that the worst of `count` normal values passes that rarely.
double worst_of(std::size_t count) {
  double deviations = 2;
  while (static_cast<double>(count) * std::erfc(deviations / std::numbers::sqrt2) / 2 >
         false_alarm_rate)
    deviations += 0.02;
  return deviations;
}

bool is_suspect(const Link& link, double median) {
  return link.measured() && link.rate < suspect_below * median;
}

/// What the ordinary links gave when they were tested alone.
struct RetestBaseline {
  RetestBaseline(const LinkGroup& group, double first_median) {
    std::vector<double> rates;
    for (const Link& link : group.links) {
      if (!is_suspect(link, first_median))
        rates.insert(rates.end(), link.retests.begin(), link.retests.end());
    }
    tests = static_cast<double>(rates.size());
    median = Distribution(rates).median();
    lowest = Distribution(rates).min();
    // Where even ordinary links stall now and then, so may a suspect. The bound keeps one long
    // stall from hiding everything.
    double squares = 0;
    for (const double rate : rates) squares += std::min(std::pow(std::log(rate / median), 2), 0.5);
    spread = std::max(relative_spread(rates), std::sqrt(squares / std::max(tests, 1.0)));
  }

  /// Interference only ever slows a link, so one good test clears it, or one very good sample.
  bool clears(const Link& link) const {
    const auto good = [&](double rate) { return rate >= cleared_from * median; };
    return link.peak >= median || std::ranges::any_of(link.retests, good);
  }

  LinkVerdict judge(const Link& link) const {
    const auto count = static_cast<double>(link.retests.size());
    const double centre = geometric_mean(link.retests);
    double squares = 0;
    for (const double rate : link.retests) squares += std::pow(std::log(rate / centre), 2);
    const double own_spread = std::sqrt(squares / std::max(count - 1, 1.0));
    const double error = std::max(spread, own_spread) * std::sqrt(1 / count + 1 / tests);
    const double mean = Distribution(link.retests).mean();
    // However wild the noise, it does not keep every sample far below every ordinary test.
    const bool apart = count >= most_retests && link.peak < lowest / 2;
    const bool slow =
        !clears(link) &&
        (apart || mean < median * std::min(slow_below, share_after(retest_deviations * error)));
    return {slow ? Grade::slow : Grade::fine, Basis::alone, mean, median};
  }

  double tests = 0;
  double median = no_value;
  double lowest = no_value;
  double spread = 0;
};

/// An end with more suspects than were retested is cleared by its worst ones.
void extend_retests(const LinkGroup& group, GroupVerdict& verdict) {
  struct Count {
    int retested = 0;
    int slow = 0;
  };
  std::unordered_map<int, Count> ends;
  for (std::size_t i = 0; i < group.links.size(); ++i) {
    if (verdict.links[i].basis != Basis::alone) continue;
    for (const int end : {group.links[i].one, group.links[i].other}) {
      ++ends[end].retested;
      ends[end].slow += verdict.links[i].bad() ? 1 : 0;
    }
  }
  for (std::size_t i = 0; i < group.links.size(); ++i) {
    LinkVerdict& link = verdict.links[i];
    if (link.basis == Basis::alone || !link.bad() || link.grade == Grade::failed) continue;
    bool cleared = false;
    bool confirmed = false;
    for (const int end : {group.links[i].one, group.links[i].other}) {
      if (ends[end].retested < suspects_per_end) continue;
      (2 * ends[end].slow > ends[end].retested ? confirmed : cleared) = true;
    }
    if (cleared && !confirmed) link.grade = Grade::fine;
  }
}

void apply_standard(const LinkGroup& group, GroupVerdict& verdict) {
  verdict.standard = standard_of(group);
  if (!verdict.standard) return;
  const Standard& standard = *verdict.standard;
  verdict.met = verdict.median >= standard.met_from_gbs;
  double reached = verdict.median;
  // The user stands behind --expect. A nominal rate is missed only if the best samples miss it too.
  if (standard.source > Standard::Source::earlier)
    reached = std::fmax(reached, distribution_of(group.links, &Link::peak).median());
  verdict.missed = reached < standard.slow_below_gbs;
}

}  // namespace

LinkVerdict GroupVerdict::against_standard(const Link& link) const {
  if (!missed || !standard || !link.measured() || link.rate >= standard->slow_below_gbs) return {};
  return {Grade::slow, Basis::standard, link.rate, standard->gbs};
}

GroupVerdict judge(const LinkGroup& group, std::size_t population, bool cut_short) {
  GroupVerdict verdict{baseline_of(group)};
  const double median = verdict.median;
  const double limit =
      median * std::min(slow_below, share_after(worst_of(population) * verdict.spread));
  const double low = median * std::min(low_below, share_after(low_deviations * verdict.spread));
  const RetestBaseline alone(group, median);
  verdict.spread_alone = alone.spread;
  for (const Link& link : group.links) {
    LinkVerdict own{.measured = link.rate * link.scale, .expected = median * link.scale};
    if (link.state == Link::State::failed) {
      own.grade = Grade::failed;
    } else if (is_suspect(link, median) && cut_short && link.retests.size() < most_retests) {
      if (!alone.clears(link)) own.grade = Grade::unconfirmed;
    } else if (is_suspect(link, median) && !link.retests.empty() && alone.tests > 0) {
      own = alone.judge(link);
    } else if (link.rate < low) {
      own.grade = link.rate < limit ? Grade::slow : Grade::low;
    }
    verdict.links.push_back(own);
  }
  extend_retests(group, verdict);
  apply_standard(group, verdict);
  return verdict;
}

std::vector<std::size_t> next_retests(const LinkGroup& group) {
  const std::vector<Link>& links = group.links;
  const double median = baseline_of(group).median;
  std::vector<std::size_t> suspects;
  std::vector<std::size_t> ordinary;
  for (std::size_t i = 0; i < links.size(); ++i) {
    if (links[i].measured()) (is_suspect(links[i], median) ? suspects : ordinary).push_back(i);
  }
  std::ranges::stable_sort(suspects, {}, [&](std::size_t i) { return links[i].rate; });
  const RetestBaseline alone(group, median);
  std::vector<std::size_t> chosen;
  for (const int most : {suspects_per_end, mild_suspects_per_end}) {
    std::unordered_map<int, int> taken;
    std::vector<std::size_t> left;
    for (const std::size_t i : suspects) {
      if (std::max(taken[links[i].one], taken[links[i].other]) >= most) {
        left.push_back(i);
        continue;
      }
      ++taken[links[i].one];
      ++taken[links[i].other];
      if (!alone.clears(links[i]) && links[i].retests.size() < most_retests) chosen.push_back(i);
    }
    suspects.assign(left.rbegin(), left.rend());
  }
  if (chosen.empty()) return {};

  const auto distance = [&](std::size_t i) {
    return std::pair(std::abs(links[i].rate - median), i);
  };
  const std::size_t controls = std::min(control_links, ordinary.size());
  std::ranges::partial_sort(ordinary, ordinary.begin() + static_cast<std::ptrdiff_t>(controls), {},
                            distance);
  // Spread among the suspects, so that both meet the same background.
  const std::size_t count = chosen.size();
  for (std::size_t i = controls; i-- > 0;)
    chosen.insert(chosen.begin() + static_cast<std::ptrdiff_t>(i * count / controls), ordinary[i]);
  return chosen;
}

}  // namespace moebench
