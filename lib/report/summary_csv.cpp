#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "report/sections.hpp"

namespace moebench {
namespace {

/// The usual axes are always there, so that a column keeps its position from run to run.
std::vector<std::string> axis_columns(std::span<const Run> runs) {
  std::vector<std::string> axes = split(
      "tokens hidden experts topk routing redundant_experts redop in_place root group src dst "
      "pattern numa mode blocking cache graph shape ranks_per_node thread_level",
      ' ');
  std::set<std::string> others;
  for (const Run& run : runs) {
    const Texts* last = nullptr;
    for (const Case& one : run.cases) {
      if (last != nullptr && *last == one.key.axes) continue;
      last = &one.key.axes;
      for (const auto& [name, value] : one.key.axes) others.insert(name);
    }
  }
  for (const std::string& name : axes) others.erase(name);
  axes.insert(axes.end(), others.begin(), others.end());
  return axes;
}

/// Writes cells straight into the text, each with its comma, since an import can have a million
/// rows.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  void add_case(const Case& one) {
    // With fewer samples it would be the maximum.
    constexpr std::size_t least_for_p99 = 100;
    const CaseKey& key = one.key;
    const Distribution times = one.values();
    const Interval interval = times.median_interval();
    text(key.benchmark).text(key.op).text(key.backend).text(name_in(status_names, one.status));
    whole(key.ranks).whole(key.nodes).text(key.dtype).whole(key.size_bytes).whole(times.size());
    for (const double value :
         {times.median(), interval.low, interval.high, times.min(), times.percentile(95),
          times.size() >= least_for_p99 ? times.percentile(99) : no_value, times.cv_percent(),
          one.algbw_gbs(), one.busbw_gbs(), one.limit_percent()}) {
      number(value);
    }
    (one.slowest_rank >= 0 ? whole(one.slowest_rank) : text("")).text(one.note);
  }

  void end_with(const Case& one, double expected_us) {
    number(expected_us);
    number(std::isnan(expected_us) ? no_value : 100 * expected_us / one.median_us());
    out_.back() = '\n';
  }

 private:
  Writer& text(const std::string& value) {
    const auto is_plain = [](char c) {
      return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == ' ';
    };
    if (std::all_of(value.begin(), value.end(), is_plain)) {
      out_.append(value).push_back(',');
    } else {
      out_.append(csv_line({value})).back() = ',';
    }
    return *this;
  }

  Writer& whole(auto value) {
    const fmt::format_int digits(value);
    out_.append(digits.data(), digits.size()).push_back(',');
    return *this;
  }

  /// As `fixed(value, 6)`, which takes ten times as long and so gets only the doubtful ones.
  void number(double value) {
    const double millionths = std::round(value * 1e6);
    if (!std::signbit(value) && value < 1e8 && std::abs(value * 1e6 - millionths) < 0.45) {
      const auto count = static_cast<std::int64_t>(millionths);
      whole(count / 1000000).out_.back() = '.';
      out_.append(fmt::format_int(1000000 + count % 1000000).data() + 1, 6);
    } else if (std::isfinite(value)) {
      out_ += fixed(value, 6).text;
    }
    out_ += ',';
  }

  std::string& out_;
};

}  // namespace

std::string summary_csv(std::span<const Run> runs, std::span<const std::string> names,
                        std::span<const Expectations> expected) {
  std::vector<std::string> columns = split(
      "benchmark op backend status ranks nodes dtype size_bytes samples median_us ci_low_us "
      "ci_high_us min_us p95_us p99_us cv_percent algbw_GBs busbw_GBs limit_percent slowest_rank "
      "note",
      ' ');
  const std::vector<std::string> axes = axis_columns(runs);
  columns.insert(columns.end(), axes.begin(), axes.end());
  if (runs.size() > 1) columns.emplace_back("run");
  columns.insert(columns.end(), {"expected_us", "expected_percent"});
  std::string text = csv_line(std::vector<Cell>(columns.begin(), columns.end()));
  constexpr std::size_t usual_row_bytes = 200;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    text.reserve(text.size() + usual_row_bytes * runs[i].cases.size());
    const Texts* last = nullptr;
    std::string ending;
    for (const Case& one : runs[i].cases) {
      // The cases of a sweep share their axes.
      if (last == nullptr || *last != one.key.axes) {
        auto cells = mapped(axes, [&](const auto& axis) { return Cell(one.key.axis(axis)); });
        if (runs.size() > 1) cells.emplace_back(names[i]);
        ending = csv_line(cells);
        ending.back() = ',';
        last = &one.key.axes;
      }
      Writer(text).add_case(one);
      text += ending;
      Writer(text).end_with(one, expected[i].of(one).us);
    }
  }
  return text;
}

}  // namespace moebench
