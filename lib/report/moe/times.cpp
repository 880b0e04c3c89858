#include <algorithm>
#include <cmath>
#include <set>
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
bool is_raw(const Case& one) { return one.key.axes.contains(keys::case_id); }

std::string case_id(const Case& one) {
  const CaseKey& key = one.key;
  if (is_raw(one)) return key.axis(keys::case_id);
  std::string id =
      fmt::format("shape_{}_{}_{}_{}_{}", key.axis(keys::tokens), key.axis(keys::hidden),
                  key.axis(keys::topk), key.axis(keys::experts), key.ranks);
  if (value_or(key.axes, keys::routing, "uniform") != "uniform")
    id += "_" + key.axis(keys::routing);
  if (one.number(keys::redundant_experts) > 0)
    id += "_redundant" + key.axis(keys::redundant_experts);
  if (key.axis(keys::layout) == "rank") id += "_by_rank";
  if (key.axis(keys::route) == "allgather") id += "_allgather";
  for (const char* label : {keys::log, keys::repeat}) {
    if (key.axes.contains(label)) id += fmt::format("_{}_{}", label, key.axis(label));
  }
  std::ranges::replace(id, ' ', '_');
  return id;
}

Table perf_summary(const Cases& cases, bool imported) {
  std::vector<PerfRow> rows;
  for (const Case* one : cases) {
    const std::int64_t bytes =
        is_raw(*one)
            ? static_cast<std::int64_t>(one->key.size_bytes)
            : std::llround(one->fact(keys::element_bytes) *
                           static_cast<double>(one->number(keys::tokens) * one->number(keys::topk) *
                                               one->number(keys::hidden)));
    for (const auto& [metric, series] :
         {std::pair("comm_only", keys::comm_us), {"full_op", keys::time_us}}) {
      const double time_us = one->find(series).largest_mean;
      if (imported && std::isnan(time_us)) continue;
      // A rank's only worker is also its first.
      const double first_worker_us = is_raw(*one)
                                         ? one->fact(std::string(keys::first_worker) + series)
                                     : one->fact(keys::workers) == 1 ? time_us
                                                                     : no_value;
      rows.push_back({one, metric, bytes, case_id(*one), time_us, first_worker_us});
    }
  }
  std::ranges::stable_sort(rows, {}, [](const PerfRow& row) {
    return std::tie(row.metric, row.source->key.ranks, row.data_bytes, row.case_id);
  });
  Table table = csv_table(
      "DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,Metric,GlobalDataSize/B,"
      "PerPeBandwidth/GB/s,BS,H,TopK,ExpertPerPe,Dtype,Warmup,Loops,ProfPe,CaseId,"
      "SingleCoreTime/us");
  for (const PerfRow& row : rows) {
    const Case& one = *row.source;
    // These columns are GiB/s, whatever their names say.
    const auto bandwidth = [&](std::int64_t bytes) {
      return fixed(row.time_us > 0 ? static_cast<double>(bytes) / gib / (row.time_us / 1e6) : 0, 4);
    };
    const auto whole = [&](const char* fact) { return fixed(one.fact(fact), 0, "nan"); };
    const std::int64_t global =
        is_raw(one) ? std::llround(one.fact(keys::global_bytes)) : row.data_bytes * one.key.ranks;
    table.add({row.data_bytes, one.key.ranks, whole(keys::workers), whole(keys::tile_kib),
               bandwidth(global), csv_number(row.time_us), row.metric, global,
               bandwidth(row.data_bytes), one.number(keys::tokens), one.number(keys::hidden),
               one.number(keys::topk), whole(keys::experts_per_rank), one.key.dtype,
               whole(keys::warmup), is_raw(one) ? whole(keys::loops) : Cell(one.values().size()),
               "max", row.case_id, csv_number(row.first_worker_us)});
  }
  return table;
}

Table imported_times(const Cases& cases) {
  Table table({"case", "backend", "operation", "type", "size", "time", "comm", "GB/s"});
  for (const Case* one : cases) {
    table.add({case_id(*one), one->key.backend, one->key.op, one->key.dtype,
               size_cell(one->bytes()), time_cell(one->median_us()),
               time_cell(one->values(keys::comm_us).median()), rate_cell(one->algbw_gbs())});
  }
  return table.without_empty_columns();
}

std::string period_note(const Cases& periods) {
  if (periods.empty()) return "";
  return fmt::format(
      " The period is the time of one pair among {} that run back to back, each on buffers of its "
      "own.",
      periods.front()->key.axis(keys::chain));
}

std::pair<int, int> size_of_job(const Case* one) { return {one->key.ranks, one->key.nodes}; }

/// Without the layer, since the worst can be another one at each rank count.
std::string series_of(const Case& one) {
  const std::string label = moe_label(one);
  return label.substr(0, label.find(" layer="));
}

/// From the hidden size on.
std::string moe_shape_label(const Case& one, bool with_route) {
  const CaseKey& key = one.key;
  const std::string spare =
      one.number(keys::redundant_experts) > 0 ? "+" + key.axis(keys::redundant_experts) : "";
  std::string variant = key.axes.contains(keys::layout) ? ", by " + key.axis(keys::layout) : "";
  if (with_route && key.axes.contains(keys::route)) variant += ", " + key.axis(keys::route);
  return fmt::format("{}, top-{} of {}{}, {}{}, {}", key.axis(keys::hidden), key.axis(keys::topk),
                     key.axis(keys::experts), spare, key.dtype, variant, key.axis(keys::routing));
}

std::string route_sweep_of(const Case& one) {
  return fmt::format("{} {}, hidden {}", one.key.backend, one.key.op, moe_shape_label(one, false));
}

}  // namespace

std::string moe_label(const Case& one) {
  return one.key.axis(keys::tokens) + " x " + moe_shape_label(one, true);
}

void report_moe(const Run& run, const Cases& cases, Document& document) {
  for (const auto& [backend, own] : by_backend(cases)) {
    for (const std::string op : {"dispatch", "combine"})
      document.file("moe", backend, op + "_perf_summary.csv",
                    perf_summary(with_op(own, op), run.imported()));
  }
  document.heading(2, "MoE dispatch and combine");
  if (run.imported()) {
    document.table(imported_times(cases));
    document.paragraph("Means of the slowest rank. GB/s is one rank's size over the time.");
    return;
  }
  const std::string& baseline = baseline_of(cases);
  Table times({"tokens x hidden, experts", "backend", "dispatch", "combine", "roundtrip", "period",
               "GB/s", "limit %", "vs " + baseline});
  Table phases({"workload", "backend", "dispatch comm", "dispatch / comm", "combine comm",
                "combine / comm", "refill and check / roundtrip", "memory", "memory / operands"});
  bool launch_added = false;
  for (const auto& [label, workload] : group_by(cases, moe_label)) {
    for (const auto& [backend, own] : by_backend(workload)) {
      const Case& dispatch = case_on(with_op(own, "dispatch"), backend);
      const Case& combine = case_on(with_op(own, "combine"), backend);
      const Case& both = case_on(with_op(own, "roundtrip"), backend);
      const Case& base = case_on(with_op(workload, "roundtrip"), baseline);
      // Where the baseline's time has its launching in it, a fair ratio counts the other's too.
      const bool add_launch =
          both.series.contains(keys::launch_us) && !base.series.contains(keys::launch_us);
      const double launch_us = add_launch ? both.values(keys::launch_us).median() : 0;
      launch_added = launch_added || add_launch;
      const double speedup = base.median_us() / (both.median_us() + launch_us);
      times.add({label, backend, time_cell(dispatch.median_us()), time_cell(combine.median_us()),
                 time_cell(both.median_us()),
                 time_cell(case_on(with_op(own, "period"), backend).median_us()),
                 rate_cell(both.algbw_gbs()), fixed(both.limit_percent(), 0),
                 ratio_cell(backend == baseline ? no_value : speedup)});
      const double out = dispatch.values(keys::comm_us).median();
      const double back = combine.values(keys::comm_us).median();
      phases.add({label, backend, time_cell(out), ratio_cell(dispatch.median_us() / out),
                  time_cell(back), ratio_cell(combine.median_us() / back),
                  ratio_cell(both.values(keys::check_us).median() / both.median_us()),
                  size_cell(dispatch.fact(keys::memory_bytes)),
                  ratio_cell(dispatch.fact(keys::memory_bytes) / dispatch.fact(keys::io_bytes))});
    }
  }
  document.table(times.without_empty_columns());
  const auto any_with = [&](const char* axis, const char* value) {
    return std::ranges::any_of(cases,
                               [&](const Case* one) { return one->key.axis(axis) == value; });
  };
  const bool by_rank = any_with(keys::layout, "rank");
  const bool gathers = any_with(keys::route, "allgather");
  document.paragraph(
      "Medians of the slowest rank. GB/s counts tokens x top-k rows each way, for one rank." +
      std::string(by_rank ? " By rank it counts tokens x min(top-k, ranks) rows, and each ratio is "
                            "to the baseline in the same layout."
                          : "") +
      (gathers
           ? " Both routes count those rows, and each ratio is to the baseline on the same route."
           : "") +
      period_note(with_op(cases, "period")) + buffers_note(cases) +
      (launch_added ? " The time of " + baseline +
                          " includes launching, so the ratios add that to the others'."
                    : ""));
  const auto is_whole = [](const Case* one) {
    return one->key.op == "roundtrip" || one->key.op == "period";
  };
  report_moe_routes(filtered(cases, is_whole), route_sweep_of, document);
  document.heading(3, "Phases and costs", true);
  document.table(phases);
  document.paragraph(
      std::string(
          "comm is the stage that moves rows between ranks; on mpi, the bare MPI_Alltoallv.") +
      (gathers ? " With allgather it is the collectives." : ""));
  report_moe_traffic(cases, document);
}

void report_moe_scaling(std::span<const Run> runs, std::span<const std::string> names,
                        Document& document) {
  Cases roundtrips;
  std::map<const Case*, std::string> run_of;
  std::set<std::pair<int, int>> sizes;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Cases own = pointers_to(runs[i].cases, [](const Case& one) {
      return one.key.benchmark == "moe" && one.key.op == "roundtrip" && one.status == Status::ok;
    });
    for (const Case* one : with_most_blocks(runs[i], own)) {
      roundtrips.push_back(one);
      run_of[one] = names[i];
      sizes.insert(size_of_job(one));
    }
  }
  if (sizes.size() < 2) return;
  std::ranges::stable_sort(roundtrips, {}, size_of_job);

  Table table({"tokens x hidden, experts", "backend", "ranks", "nodes", "roundtrip", "vs row above",
               "limit %", "run"});
  for (const auto& [series, workload] : group_by(roundtrips, series_of)) {
    for (const auto& [backend, own] : by_backend(workload)) {
      double above_us = no_value;
      for (const Case* one : own) {
        table.add({moe_label(*one), backend, one->key.ranks, one->key.nodes,
                   time_cell(one->median_us()), ratio_cell(one->median_us() / above_us),
                   fixed(one->limit_percent(), 0), run_of[one]});
        above_us = one->median_us();
      }
    }
  }
  document.heading(1, "MoE by rank count");
  document.table(table.without_empty_columns());
  document.paragraph("Tokens are for each rank, so an equal time is perfect scaling.");
}

}  // namespace moebench
