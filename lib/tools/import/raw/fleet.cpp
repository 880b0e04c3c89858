// The folders <node>/results_*/ of a fleet of Macs. A node may lack any of its files.
// This has been tried only on files made from the layout's description.

#include <algorithm>
#include <cmath>

#include "text/json.hpp"
#include "tools/import/inputs.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

std::string field_of(std::string_view text) {
  constexpr std::size_t longest_field = 200;
  return one_line(trim(text).substr(0, longest_field));
}

std::string text_of(const JsonDocument& record, std::string_view key) {
  const Json* value = json_member(record.root(), {key});
  return value == nullptr ? "" : field_of(json_text(*value));
}

double number_of(const JsonDocument& record, std::string_view key) {
  const Json* value = json_member(record.root(), {key});
  return value == nullptr ? no_value : json_number(*value).value_or(no_value);
}

bool is_load(const JsonDocument& record) {
  return std::ranges::any_of(
      record.root(), [](const Json& value) { return json_text(value) == "shader_library_load"; });
}

std::optional<CaseRecord> primitive_case(const JsonDocument& record) {
  const std::string kernel = text_of(record, "kernel");
  const std::string side = lower(text_of(record, "backend"));
  const double series = number_of(record, "S"), length = number_of(record, "n");
  const double threads = number_of(record, "threads");
  const double bytes = (kernel == "regression_stats" ? 8 : 4) * series * length;
  if (kernel.empty() || (side != "cpu" && side != "metal") || !(series >= 1 && length >= 1) ||
      series != std::floor(series) || length != std::floor(length) || bytes > most_imported_bytes)
    return std::nullopt;
  const char* backend = side == "metal" ? "metal" : threads == 1 ? "cpu1" : "cpu-mt";
  CaseRecord blank{
      .key = {"primitives", kernel, backend, 1, 1, "fp32", static_cast<std::uint64_t>(bytes)},
      .status = Status::ok};
  blank.key.axes[keys::shape] = fmt::format("{:.0f}x{:.0f}", series, length);
  if (threads > 0) blank.facts[keys::threads] = threads;
  return blank;
}

/// Reads one file of a node. Throws InputError if none of it can be read.
class FleetFile {
 public:
  FleetFile(const fs::path& file, Imported& imported)
      : lines_(open_input(file)), imported_(imported) {}

  void add_to(const std::string& node) {
    if (bad_lines_ > 0)
      imported_.warn("{} ({} left out in all)", first_problem_, counted(bad_lines_, "line"));
    for (const auto& [field, value] : fields_) {
      if (!value.empty())
        imported_.environment[fmt::format("{}{}.{}", keys::fleet, field, node)] = {value};
    }
    for (CaseRecord& record : cases_)
      imported_.cases.emplace_back(std::move(record)).key.axes[keys::node] = node;
    imported_.files.emplace_back(lines_.name());
  }

  void environment() {
    const JsonDocument json(lines_.ahead(16 * mib), lines_.name());
    if (!json.root().is_object())
      throw InputError("{} is no JSON object; check that it is the right file", lines_.name());
    fields_ = {{keys::chip, text_of(json, "chip")}, {keys::os, text_of(json, "os")}};
    set_number(keys::cpu_threads, json, "ncpu");
    set_number(keys::mem_bytes, json, "mem_bytes");
  }

  void gpu() {
    while (const auto line = lines_.next()) {
      const std::size_t colon = line->find(':');
      if (colon == std::string_view::npos) continue;
      const std::string name = lower(trim(line->substr(0, colon)));
      const std::string value = field_of(line->substr(colon + 1));
      if (name == "chipset model") fields_.emplace(keys::chip, value);
      if (name != "total number of cores") continue;
      if (const auto cores = to_integer(value)) {
        fields_.emplace(keys::gpu_cores, std::to_string(*cores));
      } else {
        leave_out("the core count is no number");
      }
    }
  }

  void verdict() {
    std::string& field = fields_[fs::path(lines_.name()).stem()];
    while (const auto line = lines_.next()) {
      if (!trim(*line).empty()) field = field_of(*line);
    }
  }

  void start() {
    const bool cold = lines_.name().ends_with("cold_compile.jsonl");
    const std::string prefix = cold ? keys::cold : keys::warm;
    while (const auto record = next_record()) {
      if (!is_load(*record) || !fields_.empty()) continue;
      const std::string note = text_of(*record, "note");
      fields_[keys::library] = note.substr(0, note.find(' '));
      set_number(prefix + "compile_s", *record, "seconds");
      if (cold) set_number(prefix + "first_call_s", *record, "wall_first_call");
    }
    if (fields_.empty()) imported_.warn("{} has no shader_library_load record", lines_.name());
  }

  void timings() {
    std::map<std::string, std::size_t> indices;
    std::size_t records = 0;
    for (; const auto record = next_record(); ++records) {
      if (is_load(*record)) continue;
      const double seconds = number_of(*record, "wall_seconds");
      const auto blank = primitive_case(*record);
      if (!blank || !(seconds >= 0)) {
        leave_out("the record lacks a kernel, S, n, wall_seconds, or a backend of cpu or metal");
        continue;
      }
      const auto [entry, added] = indices.emplace(blank->key.describe(), cases_.size());
      if (added) cases_.push_back(*blank);
      cases_[entry->second].series[keys::time_us].values.push_back(seconds * 1e6);
    }
    fields_[keys::n_bench_records] = std::to_string(records);
  }

 private:
  void leave_out(const char* problem) {
    if (bad_lines_++ == 0)
      first_problem_ = fmt::format("{}, line {}: {}", lines_.name(), lines_.line(), problem);
  }

  void set_number(const std::string& field, const JsonDocument& record, std::string_view key) {
    const double value = number_of(record, key);
    if (value >= 0) {
      fields_[field] = fmt::format("{}", value);
    } else if (const Json* given = json_member(record.root(), {key})) {
      imported_.warn("{}, line {}: {} is negative or no number, and is left out", lines_.name(),
                     record.line_of(*given), key);
    }
  }

  std::optional<JsonDocument> next_record() {
    while (const auto line = lines_.next()) {
      if (trim(*line).empty()) continue;
      if (trim(*line).starts_with('{') && is_json(*line))
        return JsonDocument(*line, lines_.name(), lines_.line());
      leave_out("the line is not a whole JSON object");
    }
    return std::nullopt;
  }

  LineReader lines_;
  Imported& imported_;
  /// Of the fleet's table.
  Texts fields_;
  std::vector<CaseRecord> cases_;
  std::size_t bad_lines_ = 0;
  std::string first_problem_;
};

const std::map<std::string, void (FleetFile::*)()>& fleet_readers() {
  static const std::map<std::string, void (FleetFile::*)()> readers{
      {"environment.json", &FleetFile::environment},
      {"gpu.txt", &FleetFile::gpu},
      {"tests_metallib.txt", &FleetFile::verdict},
      {"tests_runtime_msl.txt", &FleetFile::verdict},
      {"bench_cold_compile.jsonl", &FleetFile::start},
      {"bench_warm_compile.jsonl", &FleetFile::start},
      {"bench_primitives.jsonl", &FleetFile::timings}};
  return readers;
}

void read_node(const std::string& node, std::vector<fs::path> files, Imported& imported) {
  // Later files win: gpu.txt names the chip better than environment.json, and the cold start is
  // asked for the library before the warm one.
  std::stable_partition(files.begin(), files.end(), [](const fs::path& file) {
    return file.filename() == "environment.json" || file.filename() == "bench_warm_compile.jsonl";
  });
  for (const fs::path& path : files) {
    try {
      FleetFile file(path, imported);
      (file.*fleet_readers().at(path.filename()))();
      file.add_to(node);
    } catch (const InputError& error) {
      imported.warn("not imported: {}", error.what());
    }
  }
}

}  // namespace

bool is_fleet_file(const fs::path& file) {
  return fleet_readers().contains(file.filename()) &&
         full_path(file).parent_path().filename().string().starts_with("results_");
}

void read_fleet(const Inputs& inputs, Imported& imported) {
  // By the node's folder, and then by that of the results.
  std::map<fs::path, std::map<fs::path, std::vector<fs::path>>> nodes;
  for (const InputFile& file : inputs.files) {
    if (!is_fleet_file(file.path)) continue;
    const fs::path results = full_path(file.path).parent_path();
    nodes[results.parent_path()][results].push_back(file.path);
  }
  if (nodes.empty()) return;
  std::set<fs::path> fleets, used;
  const auto use = [&](fs::path path) {
    while (used.insert(path).second) path = path.parent_path();
  };
  for (const fs::path& file : imported.files) use(full_path(file));
  for (const auto& [folder, results] : nodes) {
    fleets.insert(folder.parent_path());
    use(folder);
  }
  for (const fs::path& given : inputs.folders) {
    const fs::path folder = full_path(given);
    if (fleets.contains(folder.parent_path()) && !used.contains(folder)) nodes[folder];
  }
  std::map<fs::path, int> namesakes;
  for (const auto& [folder, results] : nodes) ++namesakes[folder.filename()];
  const std::size_t shared = shared_folder_length(std::vector(fleets.begin(), fleets.end()));
  for (const auto& [folder, results] : nodes) {
    const std::string node =
        one_line(namesakes[folder.filename()] > 1 ? folder.string().substr(shared)
                                                  : folder.filename().string());
    imported.environment[fmt::format("{}{}.{}", keys::fleet, keys::node, node)] = {"1"};
    if (results.size() > 1) {
      imported.warn(
          "{} has {}; only the last by name, {}, is imported. Import another by its own path",
          folder.string(), counted(results.size(), "results folder"),
          results.rbegin()->first.filename().string());
    }
    if (!results.empty()) read_node(node, results.rbegin()->second, imported);
  }
}

}  // namespace moebench
