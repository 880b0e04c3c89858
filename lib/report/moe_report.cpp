#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/units.hpp"
#include "report/sections.hpp"

namespace moebench {
namespace {

struct PerfRow {
  const Case* source;
  std::string metric;
  std::int64_t data_bytes;
  std::string case_id;
  double time_us;
  double first_worker_us;
};

/// A case from the raw layout has the cells of its slowest rank's row, and may lack a metric.
bool is_raw(const Case& one) { return one.key.axes.contains("case_id"); }

std::string case_id(const Case& one) {
  const CaseKey& key = one.key;
  if (is_raw(one)) return key.axis("case_id");
  std::string id = fmt::format("shape_{}_{}_{}_{}_{}", key.axis("tokens"), key.axis("hidden"),
                               key.axis("topk"), key.axis("experts"), key.ranks);
  if (key.axis("routing") != "uniform") id += "_" + key.axis("routing");
  if (one.number("redundant_experts") > 0) id += "_redundant" + key.axis("redundant_experts");
  std::replace(id.begin(), id.end(), ' ', '_');
  return id;
}

Table perf_summary(const Cases& cases) {
  std::vector<PerfRow> rows;
  for (const Case* one : cases) {
    const std::int64_t bytes = is_raw(*one) ? static_cast<std::int64_t>(one->key.size_bytes)
                                            : one->number("tokens") * one->number("topk") *
                                                  one->number("hidden") *
                                                  std::llround(one->fact("element_bytes"));
    for (const auto& [metric, series] :
         {std::pair("comm_only", "comm_us"), {"full_op", time_series}}) {
      const double time_us = one->find(series).largest_mean;
      if (is_raw(*one) && std::isnan(time_us)) continue;
      // A rank's only worker is also its first.
      const double first_worker_us = is_raw(*one) ? one->fact(std::string("first_worker_") + series)
                                     : one->fact("workers") == 1 ? time_us
                                                                 : no_value;
      rows.push_back({one, metric, bytes, case_id(*one), time_us, first_worker_us});
    }
  }
  std::stable_sort(rows.begin(), rows.end(), [](const PerfRow& a, const PerfRow& b) {
    return std::tie(a.metric, a.source->key.ranks, a.data_bytes, a.case_id) <
           std::tie(b.metric, b.source->key.ranks, b.data_bytes, b.case_id);
  });
  Table table(split(
      "DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,Metric,GlobalDataSize/B,"
      "PerPeBandwidth/GB/s,BS,H,TopK,ExpertPerPe,Dtype,Warmup,Loops,ProfPe,CaseId,SingleCoreTime/"
      "us",
      ','));
  for (const PerfRow& row : rows) {
    const Case& one = *row.source;
    // These columns are GiB/s, whatever their names say.
    const auto bandwidth = [&](std::int64_t bytes) {
      return fixed(row.time_us > 0 ? static_cast<double>(bytes) / gib / (row.time_us / 1e6) : 0, 4);
    };
    const auto whole = [&](const char* fact) { return fixed(one.fact(fact), 0, "nan"); };
    const std::int64_t global =
        is_raw(one) ? std::llround(one.fact("global_bytes")) : row.data_bytes * one.key.ranks;
    table.add({row.data_bytes, one.key.ranks, whole("workers"), whole("tile_kib"),
               bandwidth(global), fixed(row.time_us, 6, "nan"), row.metric, global,
               bandwidth(row.data_bytes), one.number("tokens"), one.number("hidden"),
               one.number("topk"), whole("experts_per_rank"), one.key.dtype, whole("warmup"),
               is_raw(one) ? whole("loops") : Cell(one.values().size()), "max", row.case_id,
               fixed(row.first_worker_us, 6, "nan")});
  }
  return table;
}

Table raw_times(const Cases& cases) {
  Table table({"case", "backend", "operation", "type", "size", "time", "comm", "GB/s"});
  for (const Case* one : cases) {
    table.add({case_id(*one), one->key.backend, one->key.op, one->key.dtype,
               size_cell(static_cast<double>(one->key.size_bytes)), time_cell(one->median_us()),
               time_cell(one->values("comm_us").median()), rate_cell(one->algbw_gbs())});
  }
  return table.without_empty_columns();
}

/// An operation of one workload and back end, or an empty case if it is not there.
const Case& find_op(const Cases& cases, std::string_view backend, std::string_view op) {
  static const Case none;
  for (const Case* one : cases) {
    if (one->key.backend == backend && one->key.op == op) return *one;
  }
  return none;
}

}  // namespace

std::string moe_label(const Case& one) {
  const CaseKey& key = one.key;
  const std::string spare =
      one.number("redundant_experts") > 0 ? "+" + key.axis("redundant_experts") : "";
  return fmt::format("{} x {}, top-{} of {}{}, {}, {}", key.axis("tokens"), key.axis("hidden"),
                     key.axis("topk"), key.axis("experts"), spare, key.dtype, key.axis("routing"));
}

void report_moe(const Run& /*run*/, const Cases& cases, Document& document) {
  for (const auto& [backend, own] : by_backend(cases)) {
    document.file("moe", backend, "dispatch_perf_summary.csv",
                  perf_summary(with_op(own, "dispatch")));
    document.file("moe", backend, "combine_perf_summary.csv",
                  perf_summary(with_op(own, "combine")));
  }
  document.heading(2, "MoE dispatch and combine");
  if (is_raw(*cases.front())) {
    document.table(raw_times(cases));
    document.paragraph("Means of the slowest rank. GB/s is one rank's DataSize over the time.");
    return;
  }
  const std::string& baseline = baseline_of(cases);
  Table times({"tokens x hidden, experts", "backend", "dispatch", "combine", "roundtrip", "GB/s",
               "limit %", "vs " + baseline});
  Table phases({"workload", "backend", "dispatch comm", "dispatch / comm", "combine comm",
                "combine / comm", "refill and check / roundtrip", "memory", "memory / operands"});
  for (const auto& [label, workload] : group_by(cases, moe_label)) {
    for (const auto& group : by_backend(workload)) {
      const std::string& backend = group.first;
      const Case& dispatch = find_op(workload, backend, "dispatch");
      const Case& combine = find_op(workload, backend, "combine");
      const Case& both = find_op(workload, backend, "roundtrip");
      const double speedup =
          find_op(workload, baseline, "roundtrip").median_us() / both.median_us();
      times.add({label, backend, time_cell(dispatch.median_us()), time_cell(combine.median_us()),
                 time_cell(both.median_us()), rate_cell(both.algbw_gbs()),
                 fixed(both.limit_percent(), 0),
                 ratio_cell(backend == baseline ? no_value : speedup)});
      const double out = dispatch.values("comm_us").median();
      const double back = combine.values("comm_us").median();
      phases.add({label, backend, time_cell(out), ratio_cell(dispatch.median_us() / out),
                  time_cell(back), ratio_cell(combine.median_us() / back),
                  ratio_cell(both.values("check_us").median() / both.median_us()),
                  size_cell(dispatch.fact("memory_bytes")),
                  ratio_cell(dispatch.fact("memory_bytes") / dispatch.fact("io_bytes"))});
    }
  }
  document.table(times.without_empty_columns());
  document.paragraph(fmt::format(
      "Medians of the slowest rank. GB/s counts tokens x top-k rows each way, for one rank. {}",
      buffers_note));
  document.heading(3, "Phases and costs", true);
  document.table(phases);
  document.paragraph(
      "comm is the stage that moves rows between ranks; on mpi, the bare MPI_Alltoallv.");
  report_moe_traffic(cases, document);
}

}  // namespace moebench
