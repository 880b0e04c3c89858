#include <algorithm>
#include <cmath>

#include "base/marks.hpp"
#include "base/version.hpp"
#include "record/claim.hpp"
#include "record/rank_file.hpp"
#include "record/run_directory.hpp"
#include "text/host_names.hpp"
#include "text/table.hpp"
#include "tools/import/import.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

/// A report holds one rank file at a time, and a text column is as wide as its longest cell. So
/// the cases are cut into several files.
constexpr std::size_t cases_in_part = 4096;

/// Sorts the readings of one size together, and returns the number of sizes.
std::size_t sort_by_size(Sweep& sweep) {
  std::vector<Reading>& all = sweep.readings;
  std::ranges::stable_sort(all, {}, &Reading::size_bytes);
  std::size_t sizes = 0;
  for (std::size_t i = 0; i < all.size(); ++i)
    sizes += i == 0 || all[i - 1].size_bytes < all[i].size_bytes ? 1 : 0;
  return sizes;
}

/// One text for all the values that the logs have under that name.
std::string merged_values(const std::string& name, const std::set<std::string>& values) {
  if (name == keys::hosts) return format_hosts(values);
  // Lists cannot be joined, and the node with the fewest NICs sets the pace.
  if (name == keys::nccl_nics)
    return std::ranges::min(values, {}, [](auto& nics) { return std::ranges::count(nics, ','); });
  return join(std::vector(values.begin(), values.end()),
              name == keys::nccl_transports ? "," : ", ");
}

Texts environment_of(Imported& imported, const std::string& command_line) {
  constexpr std::size_t longest_value = 1000;
  Texts environment{{keys::run_id, new_run_id()}};
  for (const LoggedTest& test : imported.tests) {
    for (const std::string& host : test.hosts) imported.environment[keys::hosts].insert(host);
  }
  for (const auto& [name, values] : imported.environment)
    environment[name] = merged_values(name, values).substr(0, longest_value);
  // A shell can have put thousands of names into it.
  environment[keys::command] = command_line.size() > longest_value
                                   ? command_line.substr(0, longest_value) + "..."
                                   : command_line;
  environment[keys::imported] = counted(imported.files.size(), "file");
  environment[keys::moebench] = program_version();
  const std::size_t digits = std::to_string(imported.warnings.size()).size();
  for (std::size_t i = 0; i < imported.warnings.size(); ++i)
    environment[fmt::format("{}{:0{}}", keys::warning, i + 1, digits)] =
        std::move(imported.warnings[i]);
  return environment;
}

/// Passes the cases on as they come.
class Parts {
 public:
  Parts(RankSink sink, std::size_t cases, Texts environment, std::string sources)
      : sink_(std::move(sink)),
        record_{.ranks = static_cast<int>(
                    std::max<std::size_t>(1, (cases + cases_in_part - 1) / cases_in_part)),
                .environment = std::move(environment),
                .attachments = {{keys::sources, std::move(sources)}}} {}

  /// The next case, which may hold an earlier one: assigning to that reuses its memory.
  CaseRecord& add(const CaseRecord& pattern) {
    if (used_ == cases_in_part) write();
    if (used_ == record_.cases.size()) record_.cases.emplace_back();
    CaseRecord& record = record_.cases[used_++];
    record = pattern;
    record.order = order_++;
    return record;
  }

  void write() {
    record_.cases.resize(std::exchange(used_, 0));
    sink_(record_);
    ++record_.rank;
    record_.attachments.clear();
    std::erase_if(record_.environment, [](const auto& entry) {
      return entry.first != keys::run_id && entry.first != keys::imported &&
             std::ranges::none_of(all_marks,
                                  [&](const Mark& mark) { return entry.first == mark.key; });
    });
  }

 private:
  RankSink sink_;
  RankRecord record_;
  std::size_t used_ = 0;
  std::int64_t order_ = 0;
};

void add_sweep(Sweep& sweep, Parts& parts) {
  sweep.common.status = Status::ok;
  sweep.common.series[keys::time_us];
  CaseRecord* record = nullptr;
  for (const Reading& reading : sweep.readings) {
    const bool fresh = record == nullptr || record->key.size_bytes != reading.size_bytes;
    if (fresh) record = &parts.add(sweep.common);
    record->key.size_bytes = reading.size_bytes;
    if (!std::isnan(reading.time_us))
      record->series.begin()->second.values.push_back(reading.time_us);
    if (!fresh && reading.status <= record->status) continue;
    record->status = reading.status;
    record->note = reading.note;
  }
}

void emit_parts(Imported& imported, const std::string& command_line, const RankSink& sink) {
  std::string sources = csv_line({"file", "line", "tool", "hosts", "first_order", "cases"});
  std::size_t cases = 0;
  for (LoggedTest& test : imported.tests) {
    const std::size_t first = cases;
    for (Sweep& sweep : test.sweeps) cases += sort_by_size(sweep);
    sources += csv_line(
        {test.file.string(), test.line, test.tool, join(test.hosts, " "), first, cases - first});
  }
  Parts parts(sink, cases + imported.cases.size(), environment_of(imported, command_line),
              std::move(sources));
  for (LoggedTest& test : imported.tests) {
    for (Sweep& sweep : test.sweeps) add_sweep(sweep, parts);
  }
  for (const CaseRecord& record : imported.cases) parts.add(record);
  parts.write();
}

}  // namespace

void store_import(Imported imported, const fs::path& run, const std::string& command_line) {
  const RunClaim claim(run);
  emit_parts(imported, command_line, [&](const RankRecord& part) {
    write_rank_file(rank_path(run, part.rank, ".h5"), part);
  });
}

Run run_of_import(Imported imported) {
  return reduce_ranks([&](const RankSink& sink) { emit_parts(imported, "", sink); });
}

}  // namespace moebench
