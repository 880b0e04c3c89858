// Each rank's samples of the all-reduce's modes, and of the stream-scope test.

#include <cmath>

#include "base/coll_op.hpp"
#include "tools/import/raw/per_rank.hpp"

namespace moebench {
namespace {

struct AsyncColumn {
  const char* series;
  std::string_view name = series;
};

constexpr auto timing_columns = std::to_array<AsyncColumn>({{keys::host_call_us},
                                                            {keys::host_enqueue_us},
                                                            {keys::host_wait_or_sync_us},
                                                            {keys::stream_dependency_us},
                                                            {keys::completed_after_enqueue},
                                                            {keys::completed_after_wait}});
constexpr auto scope_columns = std::to_array<AsyncColumn>(
    {{keys::host_wait_us},
     {keys::sleep_us, "sleep_gpu_us"},
     {keys::completed_after_wait},
     {keys::free_stream_first, "free_stream_finished_before_wait_stream"}});

struct AsyncKey {
  /// Empty for the stream-scope test.
  std::string mode;
  bool blocking = false;
  std::uint64_t size_bytes = 0;
  auto operator<=>(const AsyncKey&) const = default;
};

struct AsyncSamples {
  std::map<std::string, std::vector<double>> series;
  std::size_t rows = 0;
  /// Where the first wrong sample is; empty if there is none.
  std::string wrong_at;
};

/// Pools the ranks' samples into the record. False unless they all have every sample.
bool pool_samples(const std::map<int, AsyncSamples>& ranks, CaseRecord& record) {
  bool whole = std::cmp_equal(ranks.size(), record.key.ranks);
  double slowest = -1;
  for (const auto& [rank, samples] : ranks) {
    whole = whole && samples.rows == ranks.begin()->second.rows;
    if (!samples.wrong_at.empty() && std::exchange(record.status, Status::wrong) != Status::wrong)
      record.note = fmt::format("rank {} had wrong data ({})", rank, samples.wrong_at);
    for (const auto& [name, values] : samples.series) {
      whole = whole && values.size() == samples.rows;
      auto& pooled = record.series.emplace(name, Series{Fold::each}).first->second.values;
      pooled.insert(pooled.end(), values.begin(), values.end());
      // The files have no time until every queue is idle. The wait on the caller's is nearest.
      if (name != keys::stream_dependency_us) continue;
      std::vector<double>& times = record.series[keys::time_us].values;
      times.resize(std::max(times.size(), values.size()));
      for (std::size_t i = 0; i < values.size(); ++i) times[i] = std::max(times[i], values[i]);
      const double median = Distribution(values).median();
      if (median > slowest) record.facts[keys::slowest_rank] = rank;
      slowest = std::max(slowest, median);
    }
  }
  return whole;
}

class AsyncLayout : public PerRankLayout<AsyncKey, AsyncSamples> {
  bool knows(ColumnKeys header) const override {
    return has_column(header, {"hostcallus", "streamdependencyus", "sleepgpuus"});
  }

  Set read_rows(RawTable& table) const override {
    const bool timing = !table.has("sleep_gpu_us");
    const auto columns = timing ? std::span<const AsyncColumn>(timing_columns) : scope_columns;
    for (const AsyncColumn& column : columns) table.require({column.name});
    table.require({"rank", "size_bytes", "correct"});
    if (timing) table.require({"mode", "blocking_wait"});
    Set own;
    while (table.next()) {
      AsyncKey key{.size_bytes = static_cast<std::uint64_t>(table.count("size_bytes"))};
      if (timing) {
        key.mode = lower(table.label("mode"));
        key.blocking = table.flag("blocking_wait");
        if (key.mode.empty()) throw table.bad_cell(table.column("mode"), "is empty; fill it in");
      }
      AsyncSamples& samples = own[key][table.rank("rank")];
      ++samples.rows;
      for (const auto& [series, name] : columns) {
        const double value = name.ends_with("_us") ? table.amount(name) : table.truth(name);
        if (!std::isnan(value)) samples.series[series].push_back(value);
      }
      if (!table.flag("correct") && samples.wrong_at.empty()) samples.wrong_at = table.place();
    }
    return own;
  }

  void add_cases(const Set& set, const std::string& backend, Imported& imported) const override {
    int count = 0;
    for (const auto& [key, ranks] : set) count = std::max(count, ranks.rbegin()->first + 1);
    std::size_t partial = 0;
    for (const auto& [key, ranks] : set) {
      CaseRecord record{.key = {"async", "stream_scope", backend, count, 0, "fp32", key.size_bytes},
                        .status = Status::ok};
      if (!key.mode.empty()) {
        record.key.op = "allreduce";
        record.key.axes = {{keys::mode, key.mode}, {keys::blocking, key.blocking ? "1" : "0"}};
        record.facts[keys::bus_factor] = bus_factor(CollOp::allreduce, count);
      }
      partial += pool_samples(ranks, record) ? 0 : 1;
      imported.cases.push_back(std::move(record));
    }
    if (partial == 0) return;
    imported.warn("{} on {}: not all of the {} have every sample; the tables pool those that exist",
                  counted(partial, "async case"), backend, counted(count, "rank"));
  }
};

}  // namespace

std::unique_ptr<RawLayout> async_layout() { return std::make_unique<AsyncLayout>(); }

}  // namespace moebench
