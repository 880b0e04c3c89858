#include <algorithm>
#include <cmath>

#include "tools/import/logs/nccl/test.hpp"

// What nccl-tests writes with -J.
namespace moebench {
namespace {

/// Null where it is absent, so that lookups can be chained.
const Json& part_of(const Json& object, std::string_view key) {
  static const Json none;
  const Json* member = json_member(object, {key});
  return member != nullptr ? *member : none;
}

/// The root is a number in quotes, padded as in the table.
std::optional<std::int64_t> whole_in(const Json& object, std::string_view key, std::int64_t least,
                                     std::int64_t most) {
  const Json& value = part_of(object, key);
  const auto whole = value.is_string() ? to_integer(trim(json_text(value))) : json_integer(value);
  return whole && *whole >= least && *whole <= most ? whole : std::nullopt;
}

Printed figure_in(const Json& object, std::string_view key) {
  constexpr double six_decimals = 5e-7;
  const double value = json_number(part_of(object, key)).value_or(no_value);
  return {value >= 0 ? value : no_value, six_decimals};
}

std::string name_in_row(const Json& row, std::string_view key) {
  const Json& value = part_of(row, key);
  return value.is_string() && value != "none" ? excerpt(trim(json_text(value))) : "";
}

void read_json_devices(const Json& config, NcclTest& test, Log& log) {
  constexpr int most_gpus = 64;
  // Only the first GPU of each process is listed.
  const auto each = static_cast<int>(whole_in(config, "nthreads", 1, most_gpus).value_or(1) *
                                     whole_in(config, "ngpus", 1, most_gpus).value_or(1));
  for (const Json& device : part_of(config, "devices")) {
    const auto rank = whole_in(device, "rank", 0, most_imported_ranks - each);
    const std::string host = name_in_row(device, "hostname");
    if (!rank || host.empty()) continue;
    const std::int64_t group = json_integer(part_of(device, "group")).value_or(0);
    const int gpus = *rank % each == 0 ? std::min(each, most_gpus) : 0;
    for (int gpu = 0; gpu < gpus; ++gpu)
      test.devices.push_back({static_cast<int>(*rank) + gpu, group, host});
    if (const std::string name = name_in_row(device, "device_info"); !name.empty())
      log.imported.environment[keys::device].insert(name);
  }
}

void read_json_row(const Json& result, std::size_t line, NcclTest& test) {
  const auto size = whole_in(result, "size", 0, most_imported_bytes);
  NcclRow row{
      .line = line,
      .size_bytes = static_cast<std::uint64_t>(size.value_or(0)),
      .count =
          static_cast<std::uint64_t>(whole_in(result, "count", 0, most_imported_bytes).value_or(0)),
      .type = name_in_row(result, "type"),
      .redop = name_in_row(result, "redop"),
      .root = static_cast<int>(whole_in(result, "root", 0, most_imported_ranks).value_or(-1))};
  if (!size || row.type.empty()) return test.damaged_lines.push_back(line);
  if (test.rows.empty()) {
    const bool out_of_place = part_of(result, "out_of_place").is_object();
    test.layout.in_place = !out_of_place;
    test.layout.halves = out_of_place && part_of(result, "in_place").is_object() ? 2 : 1;
  }
  for (; !test.whole(row); ++row.halves_read) {
    const bool in_place = test.layout.in_place || row.halves_read == 1;
    const Json& half = part_of(result, in_place ? "in_place" : "out_of_place");
    if (half.contains("cpu_time")) test.layout.cpu_time = true;
    if (std::isnan(figure_in(half, test.layout.cpu_time ? "cpu_time" : "time").value)) break;
    row.halves.at(row.halves_read) = {figure_in(half, "time"), figure_in(half, "alg_bw"),
                                      figure_in(half, "bus_bw"), figure_in(half, "nwrong").value};
  }
  test.rows.push_back(std::move(row));
}

void read_nccl_json(Log& log) {
  const std::optional<JsonDocument> document = log.json();
  if (!document || !document->root().contains("config")) return;
  const Json& root = document->root();
  const Json& config = part_of(root, "config");
  NcclTest test{.line = document->line_of(root)};
  if (const Json& words = part_of(root, "args"); words.is_array() && !words.empty()) {
    const std::string program = std::filesystem::path(json_text(words[0])).filename();
    if (operation_within(program) != nullptr) test.program = excerpt(program);
  }
  test.axes[keys::graph] = figure_in(config, "graph").value > 0 ? "1" : "0";
  if (const auto code = whole_in(root, "nccl_version", 1, 999999))
    test.environment[keys::nccl] = nccl_version_of(*code);
  read_json_devices(config, test, log);
  if (const Json& results = part_of(root, "results"); results.is_array()) {
    for (const Json& result : results) read_json_row(result, document->line_of(result), test);
  }
  test.out_of_bounds = json_integer(part_of(part_of(root, "out_of_bounds"), "count"));
  test.finished = test.out_of_bounds.has_value();
  add_nccl_test(test, log);
}

}  // namespace

LogFormat nccl_json_format() {
  return {"nccl-tests", {}, read_nccl_json, {"\"minimum_bytes\"", "\"alg_bw\""}};
}

}  // namespace moebench
