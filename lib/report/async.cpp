#include <algorithm>
#include <tuple>

#include "report/sections.hpp"
#include "report/sweeps.hpp"

namespace moebench {
namespace {

Table timing_summary(Cases cases) {
  std::ranges::sort(cases, {}, [](const Case* one) {
    return std::tuple(one->number(keys::blocking), one->key.size_bytes, one->key.axis(keys::mode));
  });
  Table table = csv_table(
      "blocking_wait,size_bytes,mode,samples,median_host_call_us,p95_host_call_us,host_cv_percent,"
      "median_host_enqueue_us,median_host_wait_or_sync_us,median_stream_dependency_us,"
      "p95_stream_dependency_us,stream_cv_percent,completed_after_enqueue_rate,"
      "completed_after_wait_rate");
  for (const Case* one : cases) {
    const Distribution call = one->values(keys::host_call_us);
    const Distribution stream = one->values(keys::stream_dependency_us);
    table.add(
        {one->number(keys::blocking), one->key.size_bytes, one->key.axis(keys::mode), call.size(),
         csv_number(call.median()), csv_number(call.percentile(95)), csv_number(call.cv_percent()),
         csv_number(one->values(keys::host_enqueue_us).median()),
         csv_number(one->values(keys::host_wait_or_sync_us).median()), csv_number(stream.median()),
         csv_number(stream.percentile(95)), csv_number(stream.cv_percent()),
         csv_number(one->values(keys::completed_after_enqueue).mean()),
         csv_number(one->values(keys::completed_after_wait).mean())});
  }
  return table;
}

Table scope_summary(const Case& scope) {
  Table table({"metric", "value"});
  table.add({"samples", scope.values(keys::host_wait_us).size()});
  table.add({"median_host_wait_us", csv_number(scope.values(keys::host_wait_us).median())});
  table.add({"median_sleep_gpu_us", csv_number(scope.values(keys::sleep_us).median())});
  table.add({"free_stream_before_wait_stream_rate",
             csv_number(scope.values(keys::free_stream_first).mean())});
  table.add(
      {"completed_after_wait_rate", csv_number(scope.values(keys::completed_after_wait).mean())});
  return table;
}

Table waits(const Cases& cases, bool imported) {
  Table table({"size", "backend", "mode", "wait", "host call", "queue held",
               imported ? "slowest queue" : "until idle", "complete after wait %"});
  for (const Case* one : cases) {
    table.add({size_cell(one->bytes()), one->key.backend, one->key.axis(keys::mode),
               one->number(keys::blocking) == 1 ? "blocking" : "non-blocking",
               time_cell(one->values(keys::host_call_us).median()),
               time_cell(one->values(keys::stream_dependency_us).median()),
               time_cell(one->median_us()),
               fixed(100 * one->values(keys::completed_after_wait).mean(), 0)});
  }
  return table;
}

/// Adds a row for each size of one back end to the table that is shown, and returns its file.
Table overlap_summary(const Cases& cases, Table& shown) {
  Table stored = csv_table("size_bytes,allreduce_us,compute_us,together_us,overlap_percent");
  for (const auto& [bytes, modes] : group_by(cases, &Case::bytes)) {
    Facts medians;
    for (const Case* one : modes) medians[one->key.axis(keys::mode)] = one->median_us();
    const double allreduce = value_or(medians, "allreduce_alone", no_value);
    const double compute = value_or(medians, "compute_alone", no_value);
    const double together = value_or(medians, "together", no_value);
    // The time saved by running both at once, as a share of the shorter.
    const double percent = std::clamp(
        100 * (allreduce + compute - together) / std::min(allreduce, compute), 0.0, 100.0);
    stored.add({modes[0]->key.size_bytes, csv_number(allreduce), csv_number(compute),
                csv_number(together), csv_number(percent)});
    shown.add({size_cell(bytes), modes[0]->key.backend, time_cell(allreduce), time_cell(compute),
               time_cell(together), fixed(percent, 0)});
  }
  return stored;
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
          backend, time_cell(scope->values(keys::sleep_us).median()).text,
          time_cell(scope->values(keys::host_wait_us).median()).text,
          100 * scope->values(keys::completed_after_wait).mean(),
          100 * scope->values(keys::free_stream_first).mean()));
    }
    const Table stored = overlap_summary(with_op(own, "overlap"), shown);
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
