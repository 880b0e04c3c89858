// The files <op>_perf_rank<N>.csv. They have the summary's header, and rows may have more cells.
// This has been tried only on files made from the layout's description.

#include <cmath>

#include "tools/import/raw/per_rank.hpp"

namespace moebench {
namespace {

constexpr auto setting_columns =
    std::to_array<std::pair<const char*, const char*>>({{keys::workers, "Blocks"},
                                                        {keys::tile_kib, "UBsize/KB"},
                                                        {keys::warmup, "Warmup"},
                                                        {keys::loops, "Loops"},
                                                        {keys::global_bytes, "GlobalDataSize/B"}});

/// What the rows of a case agree in. Its two metrics are one case, as in a live run.
struct MoeKey {
  std::string op, dtype, case_id;
  std::int64_t ranks = 0, bytes = 0, tokens = 0, hidden = 0, topk = 0, experts_per_rank = 0;
  /// Facts, which enter the key of the case only where nothing else tells two apart.
  Facts settings;
  auto operator<=>(const MoeKey&) const = default;
};

/// By series: the time of the slowest worker, and that of the first.
using MoeTimes = std::map<std::string, std::pair<double, double>>;

CaseRecord moe_case(const MoeKey& raw, const std::map<int, MoeTimes>& ranks,
                    const std::string& backend) {
  CaseRecord record{.key = {"moe", raw.op, backend, static_cast<int>(raw.ranks), 0, raw.dtype,
                            static_cast<std::uint64_t>(raw.bytes)},
                    .status = Status::ok,
                    .note = unchecked_note,
                    .facts = raw.settings};
  record.key.axes = {{keys::tokens, std::to_string(raw.tokens)},
                     {keys::hidden, std::to_string(raw.hidden)},
                     {keys::topk, std::to_string(raw.topk)},
                     {keys::experts, std::to_string(raw.experts_per_rank * raw.ranks)},
                     {keys::case_id, raw.case_id}};
  record.facts[keys::experts_per_rank] = static_cast<double>(raw.experts_per_rank);
  for (const auto& [rank, metrics] : ranks) {
    for (const auto& [series, times] : metrics) {
      std::vector<double>& slowest = record.series[series].values;
      if (!slowest.empty() && times.first <= slowest[0]) continue;
      slowest = {times.first};
      record.facts[keys::first_worker + series] = times.second;
      if (series == keys::time_us) record.facts[keys::slowest_rank] = rank;
    }
  }
  return record;
}

/// Adds the settings in which cases of one key differ to their keys.
void tell_apart(std::span<CaseRecord> cases) {
  std::map<std::string, std::vector<CaseRecord*>> by_key;
  for (CaseRecord& one : cases) by_key[one.key.describe()].push_back(&one);
  std::vector<const char*> names{keys::experts_per_rank};
  for (const auto& setting : setting_columns) names.push_back(setting.first);
  for (const auto& [key, same] : by_key) {
    for (const char* name : names) {
      const auto value = [&](const CaseRecord* one) { return one->facts.at(name); };
      if (std::ranges::count(same, value(same[0]), value) == std::ssize(same)) continue;
      for (CaseRecord* one : same) one->key.axes[name] = fmt::format("{}", value(one));
    }
  }
}

class MoeLayout : public PerRankLayout<MoeKey, MoeTimes> {
  bool knows(ColumnKeys header) const override {
    return has_column(header, {"coremaxtime/us", "globaldatasize/b"});
  }

  Set read_rows(RawTable& table) const override {
    const bool dispatch = table.number_in_name("dispatch_perf_rank").has_value();
    const auto rank = table.number_in_name("_perf_rank");
    if (!rank || !(dispatch || table.number_in_name("combine_perf_rank"))) {
      throw InputError(
          "{} has the MoE header, but only the name of a rank's own file tells its "
          "operation; import dispatch_perf_rank<N>.csv and combine_perf_rank<N>.csv",
          table.name());
    }
    table.allow_extra_cells();
    table.require({"DataSize/B", "Npus", "CoreMaxTime/us", "Metric", "BS", "H", "TopK",
                   "ExpertPerPe", "Dtype", "CaseId", "SingleCoreTime/us"});
    for (const auto& [fact, name] : setting_columns) table.require({name});
    // An empty time counts as 0, and a counter that wrapped can give a negative one.
    const auto time = [&](const char* name) {
      const std::string_view cell = table.text(table.column(name));
      return cell.starts_with('-') && to_finite(cell) ? table.number(table.column(name))
                                                      : std::fmax(table.amount(name), 0);
    };
    Set own;
    while (table.next()) {
      MoeKey key{dispatch ? "dispatch" : "combine",
                 table.label("Dtype"),
                 table.label("CaseId"),
                 table.count("Npus", most_imported_ranks),
                 table.count("DataSize/B"),
                 table.count("BS"),
                 table.count("H"),
                 table.count("TopK"),
                 table.count("ExpertPerPe", most_imported_ranks)};
      for (const auto& [fact, name] : setting_columns)
        key.settings[fact] = static_cast<double>(table.count(name));
      const std::string metric = column_key(table.text(table.column("Metric")));
      if (metric != "fullop" && metric != "commonly")
        throw table.bad_cell(table.column("Metric"),
                             "is neither full_op nor comm_only; correct it");
      const std::pair times{time("CoreMaxTime/us"), time("SingleCoreTime/us")};
      const char* series = metric == "fullop" ? keys::time_us : keys::comm_us;
      auto& slowest = own[key][*rank].emplace(series, times).first->second;
      if (times.first > slowest.first) slowest = times;
    }
    return own;
  }

  void add_cases(const Set& set, const std::string& backend, Imported& imported) const override {
    std::size_t partial = 0;
    for (const auto& [key, ranks] : set) {
      imported.cases.push_back(moe_case(key, ranks, backend));
      partial += std::cmp_less(ranks.size(), key.ranks) ? 1 : 0;
    }
    tell_apart(std::span(imported.cases).last(set.size()));
    if (partial == 0) return;
    imported.warn(
        "{} on {}: there are rows of fewer ranks than Npus, so the slowest may be missing",
        counted(partial, "MoE case"), backend);
  }
};

}  // namespace

std::unique_ptr<RawLayout> moe_layout() { return std::make_unique<MoeLayout>(); }

}  // namespace moebench
