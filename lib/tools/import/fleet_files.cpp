#include <algorithm>
#include <array>
#include <cmath>

#include "text/json.hpp"
#include "tools/import/inputs.hpp"
#include "tools/import/raw_fleet.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

constexpr std::size_t longest_field = 200;

std::string field_of(std::string_view text) {
  return one_line(trim(text).substr(0, longest_field));
}

std::string text_of(const Json& record, std::string_view key) {
  const Json* value = record.find(key);
  return value == nullptr ? "" : field_of(value->text());
}

double number_of(const Json& record, std::string_view key) {
  const Json* value = record.find(key);
  return value == nullptr ? no_value : value->number().value_or(no_value);
}

/// Reads one file of a node.
class Reader {
 public:
  Reader(const fs::path& file, Harvest& harvest) : lines_(open_input(file)), harvest_(harvest) {}

  FleetFile take() {
    std::erase_if(result_.fields, [](const auto& field) { return field.second.empty(); });
    if (bad_lines_ > 0) {
      harvest_.warn("{}, line {}: {} ({} left out in all)", lines_.name(), first_bad_line_,
                    first_problem_, counted(bad_lines_, "line"));
    }
    return std::move(result_);
  }

  void environment() {
    const Json json = parse_json(lines_.ahead(16 * mib), lines_.name());
    if (!json.is_object())
      throw InputError("{} is no JSON object; check that it is the right file", lines_.name());
    result_.fields = {{"chip", text_of(json, "chip")}, {"os", text_of(json, "os")}};
    set_number("cpu_threads", json, "ncpu");
    set_number("mem_bytes", json, "mem_bytes");
  }

  void gpu() {
    while (const auto line = lines_.next()) {
      const std::size_t colon = line->find(':');
      if (colon == std::string_view::npos) continue;
      const std::string name = lower(trim(line->substr(0, colon)));
      const std::string value = field_of(line->substr(colon + 1));
      if (name == "chipset model") result_.fields.emplace("chip", value);
      if (name != "total number of cores") continue;
      if (const auto cores = to_integer(value)) {
        result_.fields.emplace("gpu_cores", std::to_string(*cores));
      } else {
        leave_out("the core count is no number");
      }
    }
  }

  void verdict() {
    std::string& field = result_.fields[fs::path(lines_.name()).stem()];
    while (const auto line = lines_.next()) {
      if (!trim(*line).empty()) field = field_of(*line);
    }
  }

  void cold_start() { start(true); }
  void warm_start() { start(false); }

  void timings() {
    std::map<std::string, std::size_t> indices;
    std::size_t records = 0;
    while (const auto record = next_record()) {
      ++records;
      if (is_load(*record)) continue;
      const double seconds = number_of(*record, "wall_seconds");
      const auto blank = case_of(*record);
      if (!blank || !(seconds >= 0)) {
        leave_out("the record lacks a kernel, S, n, wall_seconds, or a backend of cpu or metal");
        continue;
      }
      const auto [entry, added] = indices.emplace(blank->key.describe(), result_.cases.size());
      if (added) result_.cases.push_back(*blank);
      result_.cases[entry->second].series[time_series].values.push_back(seconds * 1e6);
    }
    result_.fields["n_bench_records"] = std::to_string(records);
  }

 private:
  void leave_out(const char* problem) {
    if (bad_lines_++ > 0) return;
    first_bad_line_ = lines_.line();
    first_problem_ = problem;
  }

  void set_number(const char* field, const Json& record, std::string_view key) {
    const double value = number_of(record, key);
    if (value >= 0) {
      result_.fields[field] = fmt::format("{}", value);
    } else if (record.find(key) != nullptr) {
      harvest_.warn("{}, line {}: {} is negative or no number, and is left out", lines_.name(),
                    record.find(key)->line, key);
    }
  }

  std::optional<Json> next_record() {
    while (const auto line = lines_.next()) {
      if (trim(*line).empty()) continue;
      if (trim(*line).starts_with('{') && is_json(*line))
        return parse_json(*line, lines_.name(), lines_.line());
      leave_out("the line is not a whole JSON object");
    }
    return std::nullopt;
  }

  static bool is_load(const Json& record) {
    return std::any_of(
        record.members().begin(), record.members().end(),
        [](const Json::Member& member) { return member.value.text() == "shader_library_load"; });
  }

  void start(bool cold) {
    while (const auto record = next_record()) {
      if (!is_load(*record) || !result_.fields.empty()) continue;
      const std::string note = text_of(*record, "note");
      result_.fields["library"] = note.substr(0, note.find(' '));
      set_number(cold ? "cold_compile_s" : "warm_compile_s", *record, "seconds");
      if (cold) set_number("cold_first_call_s", *record, "wall_first_call");
    }
    if (result_.fields.empty())
      harvest_.warn("{} has no shader_library_load record", lines_.name());
  }

  static std::optional<CaseRecord> case_of(const Json& record) {
    const std::string kernel = text_of(record, "kernel");
    const std::string backend = lower(text_of(record, "backend"));
    const double series = number_of(record, "S");
    const double length = number_of(record, "n");
    const double threads = number_of(record, "threads");
    const double bytes = (kernel == "regression_stats" ? 8 : 4) * series * length;
    if (kernel.empty() || (backend != "cpu" && backend != "metal") ||
        !(series >= 1 && length >= 1) || series != std::floor(series) ||
        length != std::floor(length) || bytes > most_imported_bytes)
      return std::nullopt;
    CaseRecord blank{.key = {"primitives",
                             kernel,
                             backend == "metal" ? "metal"
                             : threads == 1     ? "cpu1"
                                                : "cpu-mt",
                             1,
                             1,
                             "fp32",
                             static_cast<std::uint64_t>(bytes),
                             {{"shape", fmt::format("{:.0f}x{:.0f}", series, length)}}},
                     .status = Status::ok};
    if (threads > 0) blank.facts["threads"] = threads;
    return blank;
  }

  LineReader lines_;
  Harvest& harvest_;
  FleetFile result_;
  std::size_t bad_lines_ = 0;
  std::size_t first_bad_line_ = 0;
  const char* first_problem_ = "";
};

constexpr auto readers = std::to_array<std::pair<std::string_view, void (Reader::*)()>>({
    {"environment.json", &Reader::environment},
    {"gpu.txt", &Reader::gpu},
    {"tests_metallib.txt", &Reader::verdict},
    {"tests_runtime_msl.txt", &Reader::verdict},
    {"bench_cold_compile.jsonl", &Reader::cold_start},
    {"bench_warm_compile.jsonl", &Reader::warm_start},
    {"bench_primitives.jsonl", &Reader::timings},
});

}  // namespace

bool is_fleet_file(const fs::path& name) {
  const std::string own = name.filename();
  return std::any_of(readers.begin(), readers.end(),
                     [&](const auto& entry) { return entry.first == own; });
}

FleetFile read_fleet_file(const fs::path& file, Harvest& harvest) {
  Reader reader(file, harvest);
  for (const auto& [name, read] : readers) {
    if (file.filename() == name) (reader.*read)();
  }
  return reader.take();
}

}  // namespace moebench
