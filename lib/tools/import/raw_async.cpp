#include "tools/import/raw_async.hpp"

#include <array>
#include <cmath>

namespace moebench {
namespace {

struct Column {
  const char* name;
  const char* series = name;
};

constexpr auto timing_columns = std::to_array<Column>({{"host_call_us"},
                                                       {"host_enqueue_us"},
                                                       {"host_wait_or_sync_us"},
                                                       {"stream_dependency_us"},
                                                       {"completed_after_enqueue"},
                                                       {"completed_after_wait"}});
constexpr auto scope_columns =
    std::to_array<Column>({{"host_wait_us"},
                           {"sleep_gpu_us", "sleep_us"},
                           {"completed_after_wait"},
                           {"free_stream_finished_before_wait_stream", "free_stream_first"}});

/// The raw files have no time until every queue is idle. The wait on the caller's queue is nearest.
void add_times(CaseRecord& record, const std::map<int, RawAsync::Samples>& ranks) {
  double slowest = -1;
  for (const auto& [rank, samples] : ranks) {
    const auto own = samples.series.find("stream_dependency_us");
    if (own == samples.series.end()) continue;
    std::vector<double>& times = record.series[time_series].values;
    times.resize(std::max(times.size(), own->second.size()));
    for (std::size_t i = 0; i < own->second.size(); ++i)
      times[i] = std::max(times[i], own->second[i]);
    const double median = Distribution(own->second).median();
    if (median <= slowest) continue;
    slowest = median;
    record.facts["slowest_rank"] = rank;
  }
}

CaseRecord case_of(const RawAsync::Key& key, const std::map<int, RawAsync::Samples>& ranks,
                   int rank_count, std::size_t set) {
  CaseRecord record{.key = {"async", key.mode.empty() ? "stream_scope" : "allreduce",
                            imported_backend(set), rank_count, 0, "fp32", key.size_bytes},
                    .status = Status::ok};
  if (!key.mode.empty()) {
    record.key.axes = {{"mode", key.mode}, {"blocking", key.blocking ? "1" : "0"}};
    record.facts["bus_factor"] = 2 - 2.0 / rank_count;
  }
  for (const auto& [rank, samples] : ranks) {
    for (const auto& [name, values] : samples.series) {
      Series& pooled = record.series[name];
      pooled.fold = Fold::each;
      pooled.values.insert(pooled.values.end(), values.begin(), values.end());
    }
    if (samples.wrong_at.empty() || record.status == Status::wrong) continue;
    record.status = Status::wrong;
    record.note = fmt::format("rank {} had wrong data ({})", rank, samples.wrong_at);
  }
  add_times(record, ranks);
  return record;
}

}  // namespace

void RawAsync::read(TableReader& table) {
  const bool timing = !table.find({"sleep_gpu_us"});
  const std::span<const Column> wanted =
      timing ? std::span<const Column>(timing_columns) : scope_columns;
  std::vector<std::size_t> columns;
  for (const Column& column : wanted) columns.push_back(required_column(table, column.name));
  const std::size_t rank = required_column(table, "rank");
  const std::size_t size = required_column(table, "size_bytes");
  const std::size_t correct = required_column(table, "correct");
  const std::size_t mode = timing ? required_column(table, "mode") : 0;
  const std::size_t blocking = timing ? required_column(table, "blocking_wait") : 0;

  RankSets<Key, Samples>::Set own;
  while (table.next()) {
    Key key{.size_bytes = static_cast<std::uint64_t>(count_in(table, size, most_imported_bytes))};
    if (timing) {
      key.mode = lower(label_in(table, mode));
      key.blocking = flag_in(table, blocking);
      if (key.mode.empty()) throw table.bad_cell(mode, "is empty; fill it in");
    }
    Samples& samples = own[key][static_cast<int>(count_in(table, rank, most_imported_ranks - 1))];
    ++samples.rows;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const bool time = std::string_view(wanted[i].name).ends_with("_us");
      const double value = time ? amount_in(table, columns[i]) : truth_in(table, columns[i]);
      if (!std::isnan(value)) samples.series[wanted[i].series].push_back(value);
    }
    if (!flag_in(table, correct) && samples.wrong_at.empty()) samples.wrong_at = place_of(table);
  }
  if (own.empty()) throw InputError("{} has no rows; check that its rank finished", table.name());
  sets_.add(table.name(), std::move(own));
}

void RawAsync::finish(Harvest& harvest) {
  const auto sets = sets_.take(harvest);
  for (std::size_t set = 0; set < sets.size(); ++set) {
    int rank_count = 0;
    for (const auto& [key, ranks] : sets[set])
      rank_count = std::max(rank_count, ranks.rbegin()->first + 1);
    std::size_t partial = 0;
    for (const auto& [key, ranks] : sets[set]) {
      harvest.cases.push_back(case_of(key, ranks, rank_count, set));
      bool whole = std::cmp_equal(ranks.size(), rank_count);
      const std::size_t rows = ranks.begin()->second.rows;
      for (const auto& [rank, samples] : ranks) {
        whole = whole && samples.rows == rows;
        for (const auto& [name, values] : samples.series) whole = whole && values.size() == rows;
      }
      partial += whole ? 0 : 1;
    }
    if (partial == 0) continue;
    harvest.warn("{} on {}: not all of the {} have every sample; the tables pool those that exist",
                 counted(partial, "async case"), imported_backend(set),
                 counted(rank_count, "rank"));
  }
}

}  // namespace moebench
