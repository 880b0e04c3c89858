#include <algorithm>
#include <tuple>

#include "report/sections.hpp"
#include "report/sweeps.hpp"

namespace moebench {
namespace {

Cell number(double value) { return fixed(value, 6, "nan"); }

Table timing_summary(Cases cases) {
  const auto order = [](const Case* one) {
    return std::tuple(one->number("blocking"), one->key.size_bytes, one->key.axis("mode"));
  };
  std::sort(cases.begin(), cases.end(),
            [&](const Case* a, const Case* b) { return order(a) < order(b); });
  Table table(split(
      "blocking_wait,size_bytes,mode,samples,median_host_call_us,p95_host_call_us,host_cv_percent,"
      "median_host_enqueue_us,median_host_wait_or_sync_us,median_stream_dependency_us,"
      "p95_stream_dependency_us,stream_cv_percent,completed_after_enqueue_rate,completed_after_"
      "wait_rate",
      ','));
  for (const Case* one : cases) {
    const Distribution call = one->values("host_call_us");
    const Distribution stream = one->values("stream_dependency_us");
    table.add({one->number("blocking"), one->key.size_bytes, one->key.axis("mode"), call.size(),
               number(call.median()), number(call.percentile(95)), number(call.cv_percent()),
               number(one->values("host_enqueue_us").median()),
               number(one->values("host_wait_or_sync_us").median()), number(stream.median()),
               number(stream.percentile(95)), number(stream.cv_percent()),
               number(one->values("completed_after_enqueue").mean()),
               number(one->values("completed_after_wait").mean())});
  }
  return table;
}

Table scope_summary(const Case& scope) {
  Table table({"metric", "value"});
  table.add({"samples", scope.values("host_wait_us").size()});
  table.add({"median_host_wait_us", number(scope.values("host_wait_us").median())});
  table.add({"median_sleep_gpu_us", number(scope.values("sleep_us").median())});
  table.add(
      {"free_stream_before_wait_stream_rate", number(scope.values("free_stream_first").mean())});
  table.add({"completed_after_wait_rate", number(scope.values("completed_after_wait").mean())});
  return table;
}

Table waits(const Cases& cases, bool imported) {
  Table table({"size", "backend", "mode", "wait", "host call", "queue held",
               imported ? "slowest queue" : "until idle", "complete after wait %"});
  for (const Case* one : cases) {
    table.add({size_cell(static_cast<double>(one->key.size_bytes)), one->key.backend,
               one->key.axis("mode"), one->number("blocking") == 1 ? "blocking" : "non-blocking",
               time_cell(one->values("host_call_us").median()),
               time_cell(one->values("stream_dependency_us").median()), time_cell(one->median_us()),
               fixed(100 * one->values("completed_after_wait").mean(), 0)});
  }
  return table;
}

/// The time saved by running both at once, as a share of the shorter.
struct Overlap {
  const Case* any;
  std::map<std::string, double> median_us{
      {"allreduce_alone", no_value}, {"compute_alone", no_value}, {"together", no_value}};

  double percent() const {
    const double allreduce = median_us.at("allreduce_alone");
    const double compute = median_us.at("compute_alone");
    return std::clamp(
        100 * (allreduce + compute - median_us.at("together")) / std::min(allreduce, compute), 0.0,
        100.0);
  }
};

std::vector<Overlap> overlaps(const Cases& cases) {
  std::vector<Overlap> all;
  const auto label = [](const Case& one) {
    return fmt::format("{} {}", one.key.backend, one.key.size_bytes);
  };
  for (const auto& group : group_by(with_op(cases, "overlap"), label)) {
    all.push_back({group.second.front()});
    for (const Case* one : group.second)
      all.back().median_us[one->key.axis("mode")] = one->median_us();
  }
  return all;
}

}  // namespace

void report_async(const Run& run, const Cases& cases, Document& document) {
  Cases sampled = cases;
  report_logged(run, "Overlap with compute", sampled, document);
  if (sampled.empty()) return;
  std::vector<std::string> scopes;
  Table shown({"size", "backend", "all-reduce", "compute", "together", "overlap %"});
  for (const auto& [backend, own] : by_backend(sampled)) {
    document.file("async", backend, "timing_summary.csv",
                  timing_summary(with_op(own, "allreduce")));
    for (const Case* scope : with_op(own, "stream_scope")) {
      document.file("async", backend, "stream_scope_summary.csv", scope_summary(*scope));
      scopes.push_back(fmt::format(
          "{}: behind a sleep of {}, a wait on a second queue held the host for {}. The work was "
          "complete after it in {:.0f}% of samples, and a free queue finished first in {:.0f}%.",
          backend, time_cell(scope->values("sleep_us").median()).text,
          time_cell(scope->values("host_wait_us").median()).text,
          100 * scope->values("completed_after_wait").mean(),
          100 * scope->values("free_stream_first").mean()));
    }
    Table stored({"size_bytes", "allreduce_us", "compute_us", "together_us", "overlap_percent"});
    for (const Overlap& overlap : overlaps(own)) {
      const auto& times = overlap.median_us;
      const std::uint64_t size = overlap.any->key.size_bytes;
      stored.add({size, number(times.at("allreduce_alone")), number(times.at("compute_alone")),
                  number(times.at("together")), number(overlap.percent())});
      shown.add({size_cell(static_cast<double>(size)), backend,
                 time_cell(times.at("allreduce_alone")), time_cell(times.at("compute_alone")),
                 time_cell(times.at("together")), fixed(overlap.percent(), 0)});
    }
    if (!stored.empty()) document.file("async", backend, "overlap_summary.csv", stored);
  }
  document.heading(2, "Asynchronous all-reduce");
  document.table(waits(with_op(sampled, "allreduce"), run.imported()));
  document.list(scopes);
  if (shown.empty()) return;
  document.heading(3, "Overlap with compute, as a share of the shorter of the two");
  document.table(shown);
}

}  // namespace moebench
