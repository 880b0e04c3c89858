#include <algorithm>
#include <cmath>
#include <set>

#include "base/units.hpp"
#include "report/p2p/pairs.hpp"
#include "report/sections.hpp"
#include "report/sweeps.hpp"

namespace moebench {
namespace {

using Sizes = std::map<std::uint64_t, Pairs>;
/// By NUMA node and name.
using Patterns = std::map<std::pair<std::int64_t, std::string>, const Case*>;

/// Copies by kernel get tables of their own.
std::string route_of(const Case& one) {
  return one.key.backend + (one.key.axis(keys::route) == "kernel" ? "-kernel" : "");
}

bool involves_host(const Case& one) {
  return one.key.axis(keys::route) == "host_to_device" ||
         one.key.axis(keys::route) == "device_to_host";
}

Distribution aggregate_gbs(const Case& pattern) {
  return Distribution(bandwidths_gbs(pattern, pattern.fact(keys::edges)));
}

Table pair_summary(const Sizes& sizes) {
  Table table = csv_table(
      "size_bytes,src,dst,cycles,median_time_us,p95_time_us,median_bandwidth_GBs,"
      "p95_bandwidth_GBs,cv_percent");
  for (const auto& [size, pairs] : sizes) {
    for (const auto& [ends, one] : pairs) {
      const Distribution times = one->values();
      const Distribution rates(bandwidths_gbs(*one));
      table.add({size, ends.first, ends.second, times.size(), csv_number(times.median()),
                 csv_number(times.percentile(95)), csv_number(rates.median()),
                 csv_number(rates.percentile(95)), csv_number(rates.cv_percent())});
    }
  }
  return table;
}

Table size_summary(const Sizes& sizes) {
  Table table = csv_table(
      "size_bytes,samples,median_time_us,median_bandwidth_GBs,pair_median_min_GBs,"
      "pair_median_max_GBs,max_pair_cv_percent,max_reverse_asymmetry_percent");
  for (const auto& [size, pairs] : sizes) {
    const SizeFigures all = figures_of(pairs);
    table.add({size, all.samples, csv_number(all.median_us), csv_number(all.median_gbs),
               csv_number(all.least_pair_gbs), csv_number(all.most_pair_gbs),
               csv_number(all.max_cv_percent), csv_number(all.max_asymmetry_percent)});
  }
  return table;
}

Table concurrency_summary(const Patterns& patterns) {
  Table table = csv_table(
      "cpu_numa_node,pattern,edges,cycles,median_aggregate_GBs,p95_aggregate_GBs,cv_percent");
  for (const auto& [key, one] : patterns) {
    const Distribution rates = aggregate_gbs(*one);
    table.add({key.first, key.second, csv_number(one->fact(keys::edges), 0), rates.size(),
               csv_number(rates.median()), csv_number(rates.percentile(95)),
               csv_number(rates.cv_percent())});
  }
  return table;
}

/// The most that a pattern differs from itself on the first NUMA node.
double numa_delta_percent(const Patterns& patterns) {
  std::map<std::string, double> first;
  std::vector<double> deltas;
  for (const auto& [key, one] : patterns) {
    const double rate = aggregate_gbs(*one).median();
    const auto [entry, added] = first.emplace(key.second, rate);
    if (!added) deltas.push_back(100 * std::abs(rate / entry->second - 1));
  }
  return Distribution(deltas).max();
}

/// `any` is one of the back end's cases, which all describe the GPUs' links.
Table overall_summary(const Case& any, const Sizes& sizes, const Patterns& patterns) {
  const SizeFigures largest = sizes.empty() ? SizeFigures() : figures_of(sizes.rbegin()->second);
  Table table({"metric", "value"});
  const auto add = [&](const char* metric, double value, int decimals) {
    table.add({metric, csv_number(value, decimals)});
  };
  for (const char* count : {keys::gpu_count, keys::directed_nvlink_xml_entries})
    add(count, any.fact(count), 0);
  add(keys::links_per_gpu_pair, any.fact(keys::links_per_gpu_pair), 1);
  add(keys::reported_per_link_GBs, any.fact(keys::reported_per_link_GBs), 3);
  add("reported_pair_theoretical_GBs", largest.capacity_gbs, 3);
  add("largest_message_median_GBs", largest.median_gbs, 3);
  add("largest_message_link_efficiency_percent", largest.efficiency_percent, 3);
  add("largest_message_max_pair_cv_percent", largest.max_cv_percent, 6);
  add("largest_message_max_reverse_asymmetry_percent", largest.max_asymmetry_percent, 6);
  add("numa_max_abs_delta_percent", numa_delta_percent(patterns), 3);
  return table;
}

/// How many pairs were measured and passed, and which have no peer access.
std::string coverage(const Run& run, const Case& any) {
  const std::string backend = route_of(any);
  std::set<std::pair<std::int64_t, std::int64_t>> measured, failed, indirect;
  std::int64_t ranks = 0;
  for (const Case& one : run.cases) {
    if (one.key.benchmark != "p2p" || route_of(one) != backend || one.number(keys::src) < 0 ||
        involves_host(one) || one.status == Status::skipped)
      continue;
    const std::pair ends(one.number(keys::src), one.number(keys::dst));
    ranks = one.key.ranks;
    measured.insert(ends);
    if (one.status != Status::ok) failed.insert(ends);
    if (one.fact(keys::peer_access) == 0) indirect.insert(ends);
  }
  if (run.imported() && measured.empty()) return backend + ": no single pairs were imported.";
  if (!run.imported()) ranks = run.ranks;
  std::string text =
      fmt::format("{}: {} of {} measured pairs passed the data check, out of {} directed pairs. ",
                  backend, measured.size() - failed.size(), measured.size(), ranks * (ranks - 1));
  if (indirect.empty()) return text + "All have peer access.";
  std::vector<std::string> names;
  for (const auto& [source, target] : indirect) {
    names.push_back(names.size() < 8 ? fmt::format("{} to {}", source, target) : "...");
    if (names.back() == "...") break;
  }
  // A route that needs peer access falls back on the baseline of its kind of memory.
  const bool on_gpu = any.traits.baseline == RecordedTraits::gpu ||
                      (any.traits.gpu_memory && any.traits.peer_memory);
  const char* detour = on_gpu ? " and went through NCCL" : " and went through MPI";
  return text + fmt::format("{} have no peer access{}: {}.", indirect.size(),
                            run.imported() ? "" : detour, join(names, ", "));
}

Table size_curve(const Cases& cases) {
  const std::string& baseline = baseline_of(cases);
  Table table({"size", "backend", "time", "GB/s", "slowest pair", "fastest pair", "link GB/s",
               "efficiency %", "vs " + baseline});
  std::map<std::uint64_t, std::map<std::string, SizeFigures>> figures;
  for (const auto& [backend, own] : group_by(with_op(cases, "copy"), route_of)) {
    for (const auto& [size, pairs] : pairs_by_size(own)) figures[size][backend] = figures_of(pairs);
  }
  for (const auto& [size, backends] : figures) {
    for (const auto& [backend, all] : backends) {
      const bool compared = backend != baseline && backends.contains(baseline);
      table.add(
          {size_cell(static_cast<double>(size)), backend, time_cell(all.median_us),
           rate_cell(all.median_gbs), rate_cell(all.least_pair_gbs), rate_cell(all.most_pair_gbs),
           rate_cell(all.capacity_gbs), fixed(all.efficiency_percent, 0),
           ratio_cell(compared ? backends.at(baseline).median_us / all.median_us : no_value)});
    }
  }
  return table;
}

Table pattern_table(const Cases& patterns) {
  Table table({"pattern", "NUMA node", "backend", "edges", "aggregate GB/s", "GB/s an edge"});
  for (const Case* one : patterns) {
    table.add({one->key.axis(keys::pattern),
               one->number(keys::numa) < 0 ? "own" : one->key.axis(keys::numa), route_of(*one),
               fixed(one->fact(keys::edges), 0), rate_cell(aggregate_gbs(*one).median()),
               rate_cell(one->algbw_gbs())});
  }
  return table;
}

Table host_table(const Cases& copies) {
  Table table({"route", "size", "median GB/s", "slowest GB/s", "slowest rank"});
  const auto label = [](const Case& one) {
    return std::pair(one.key.axis(keys::route), one.bytes());
  };
  for (const auto& [test, cases] : group_by(copies, label)) {
    const Case& slowest = *std::ranges::min(cases, {}, &Case::algbw_gbs);
    table.add({test.first, size_cell(test.second),
               rate_cell(distribution_of(cases, &Case::algbw_gbs).median()),
               rate_cell(slowest.algbw_gbs()), slowest.slowest_rank});
  }
  return table;
}

void write_pair_tables(const std::string& backend, const Cases& own, const Sizes& sizes,
                       Document& document) {
  Patterns patterns;
  for (const Case* one : with_op(own, "pattern")) {
    // The table has no column for the size, and is of the largest.
    const Case*& kept = patterns[{one->number(keys::numa), one->key.axis(keys::pattern)}];
    if (kept == nullptr || kept->key.size_bytes < one->key.size_bytes) kept = one;
  }
  document.file("p2p", backend, "pair_summary.csv", pair_summary(sizes));
  document.file("p2p", backend, "size_summary.csv", size_summary(sizes));
  document.file("p2p", backend, "concurrency_summary.csv", concurrency_summary(patterns));
  document.file("p2p", backend, "summary.csv", overall_summary(*own.front(), sizes, patterns));
}

void report_peers(const Run& run, const Cases& cases, Document& document) {
  const auto backends = group_by(cases, route_of);
  document.list(mapped(backends, [&](const auto& own) { return coverage(run, *own.second[0]); }));
  document.table(size_curve(cases).without_empty_columns());
  if (!run.imported()) {
    document.paragraph(
        "On one host the link is NVLink for GPUs, and otherwise memory, at the rate of one thread "
        "copying its own data at that size." +
        buffers_note(cases));
  }
  for (const auto& [backend, own] : backends) {
    const Sizes sizes = pairs_by_size(with_op(own, "copy"));
    write_pair_tables(backend, own, sizes, document);
    if (!sizes.empty()) {
      const auto& [size, pairs] = *sizes.rbegin();
      report_matrix(run, fmt::format("{}: GB/s at {}", backend, format_bytes(size)), pairs, false,
                    document);
    }
    report_matrix(run, backend + ": ping-pong latency, one way", pairs_of(with_op(own, "latency")),
                  true, document);
  }
  const Cases patterns = with_op(cases, "pattern");
  if (patterns.empty()) return;
  document.heading(3, fmt::format("Concurrent patterns at {} an edge",
                                  format_bytes(patterns.front()->key.size_bytes)));
  document.table(pattern_table(patterns));
}

/// The cells of logs' GPU matrices, which alone among imports tell how a copy was made.
void take_logged_matrices(const Run& run, Cases& cases, Document& document) {
  const auto is_cell = [&](const Case* one) {
    return run.imported() && one->key.axes.contains(keys::route);
  };
  const Cases cells = filtered(cases, is_cell);
  std::erase_if(cases, is_cell);
  report_logged_matrices(cells, document);
  // The back ends' tables have no column to tell variants or several logs apart.
  const Cases plain = filtered(cells, [&](const Case* one) {
    const auto has = [&](const char* axis) { return one->key.axes.contains(axis); };
    return !involves_host(*one) && !has(keys::mode) && !has(keys::log) && !has(keys::repeat) &&
           one->key.axis(keys::node) == cells[0]->key.axis(keys::node);
  });
  for (const auto& [backend, own] : group_by(plain, route_of))
    write_pair_tables(backend, own, pairs_by_size(with_op(own, "copy")), document);
}

}  // namespace

void report_p2p(const Run& run, const Cases& cases, Document& document) {
  Cases sampled = cases;
  take_logged_matrices(run, sampled, document);
  report_logged(run, "Peer to peer", sampled, document);
  if (sampled.empty()) return;
  Cases peers, host;
  for (const Case* one : sampled) (involves_host(*one) ? host : peers).push_back(one);
  document.heading(2, "Peer to peer");
  if (!peers.empty()) report_peers(run, peers, document);
  if (host.empty()) return;
  document.heading(3, "Between pinned host memory and each GPU");
  document.table(host_table(host));
}

}  // namespace moebench
