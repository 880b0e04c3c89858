#include "tools/import/raw_moe.hpp"

#include <array>
#include <cmath>

namespace moebench {
namespace {

constexpr auto setting_columns =
    std::to_array<std::pair<const char*, const char*>>({{"workers", "Blocks"},
                                                        {"tile_kib", "UBsize/KB"},
                                                        {"warmup", "Warmup"},
                                                        {"loops", "Loops"},
                                                        {"global_bytes", "GlobalDataSize/B"}});

std::string operation_of(const std::filesystem::path& file) {
  const std::string name = lower(file.filename().string());
  for (const char* op : {"dispatch", "combine"}) {
    if (name.find(fmt::format("{}_perf_rank", op)) != std::string::npos) return op;
  }
  return "";
}

CaseKey key_of(const RawMoe::Key& raw, std::size_t set) {
  CaseKey key{"moe",
              raw.op,
              imported_backend(set),
              static_cast<int>(raw.ranks),
              0,
              raw.dtype,
              static_cast<std::uint64_t>(raw.bytes)};
  key.axes = {{"tokens", std::to_string(raw.tokens)},
              {"hidden", std::to_string(raw.hidden)},
              {"topk", std::to_string(raw.topk)},
              {"experts", std::to_string(raw.experts_per_rank * raw.ranks)},
              {"case_id", raw.case_id}};
  return key;
}

CaseRecord case_of(const RawMoe::Key& raw, const std::map<int, RawMoe::Metrics>& ranks,
                   std::size_t set) {
  CaseRecord record{
      .key = key_of(raw, set), .status = Status::ok, .note = unchecked_note, .facts = raw.settings};
  record.facts["experts_per_rank"] = static_cast<double>(raw.experts_per_rank);
  for (const auto& [rank, metrics] : ranks) {
    for (const auto& [series, times] : metrics) {
      std::vector<double>& slowest = record.series[series].values;
      if (!slowest.empty() && times.slowest_us <= slowest[0]) continue;
      slowest = {times.slowest_us};
      record.facts["first_worker_" + series] = times.first_worker_us;
      if (series == time_series) record.facts["slowest_rank"] = rank;
    }
  }
  return record;
}

/// Adds the settings in which cases of one key differ to their keys.
void tell_apart(std::span<CaseRecord> cases) {
  std::map<std::string, std::vector<CaseRecord*>> by_key;
  for (CaseRecord& one : cases) by_key[one.key.describe()].push_back(&one);
  for (const auto& entry : by_key) {
    const std::vector<CaseRecord*>& same = entry.second;
    std::vector<std::string> names{"experts_per_rank"};
    for (const auto& setting : setting_columns) names.emplace_back(setting.first);
    for (const std::string& name : names) {
      const auto agrees = [&](const CaseRecord* one) {
        return one->facts.at(name) == same[0]->facts.at(name);
      };
      if (std::all_of(same.begin(), same.end(), agrees)) continue;
      for (CaseRecord* one : same) one->key.axes[name] = fmt::format("{}", one->facts.at(name));
    }
  }
}

}  // namespace

void RawMoe::read(TableReader& table) {
  const std::string op = operation_of(table.name());
  const auto rank = number_in_name(table.name(), "_perf_rank");
  if (op.empty() || !rank) {
    throw InputError(
        "{} has the MoE header, but only the name of a rank's own file tells its "
        "operation; import dispatch_perf_rank<N>.csv and combine_perf_rank<N>.csv",
        table.name());
  }
  table.allow_extra_cells();
  std::map<std::string_view, std::size_t> columns;
  for (const char* name : {"DataSize/B", "Npus", "CoreMaxTime/us", "Metric", "BS", "H", "TopK",
                           "ExpertPerPe", "Dtype", "CaseId", "SingleCoreTime/us"})
    columns[name] = required_column(table, name);
  for (const auto& [fact, name] : setting_columns) columns[name] = required_column(table, name);
  const auto count = [&](const char* name, std::int64_t most = most_imported_bytes) {
    return count_in(table, columns[name], most);
  };
  // An empty time counts as 0, and a counter that wrapped can give a negative one.
  const auto time = [&](const char* name) {
    return table.text(columns[name]).starts_with('-') && to_finite(table.text(columns[name]))
               ? table.number(columns[name])
               : std::fmax(amount_in(table, columns[name]), 0);
  };

  RankSets<Key, Metrics>::Set own;
  while (table.next()) {
    Key key{op,
            label_in(table, columns["Dtype"]),
            label_in(table, columns["CaseId"]),
            count("Npus", most_imported_ranks),
            count("DataSize/B"),
            count("BS"),
            count("H"),
            count("TopK"),
            count("ExpertPerPe", most_imported_ranks)};
    for (const auto& [fact, name] : setting_columns)
      key.settings[fact] = static_cast<double>(count(name));
    const std::string metric = column_key(table.text(columns["Metric"]));
    if (metric != "fullop" && metric != "commonly")
      throw table.bad_cell(columns["Metric"], "is neither full_op nor comm_only; correct it");
    const Times times{time("CoreMaxTime/us"), time("SingleCoreTime/us")};
    Times& slowest =
        own[key][*rank].emplace(metric == "fullop" ? time_series : "comm_us", times).first->second;
    if (times.slowest_us > slowest.slowest_us) slowest = times;
  }
  if (own.empty()) throw InputError("{} has no rows; check that its rank finished", table.name());
  sets_.add(table.name(), std::move(own));
}

void RawMoe::finish(Harvest& harvest) {
  const auto sets = sets_.take(harvest);
  for (std::size_t set = 0; set < sets.size(); ++set) {
    const std::size_t first = harvest.cases.size();
    std::size_t partial = 0;
    for (const auto& [key, ranks] : sets[set]) {
      harvest.cases.push_back(case_of(key, ranks, set));
      partial += std::cmp_less(ranks.size(), key.ranks) ? 1 : 0;
    }
    tell_apart(std::span(harvest.cases).subspan(first));
    if (partial == 0) continue;
    harvest.warn("{} on {}: there are rows of fewer ranks than Npus, so the slowest may be missing",
                 counted(partial, "MoE case"), imported_backend(set));
  }
}

}  // namespace moebench
