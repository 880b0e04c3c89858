#include "tools/nccl_tests/json_file.hpp"

#include <unistd.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/units.hpp"

namespace moebench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view end_of_results = "\n]}\n";

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The layout has its truth values as strings.
const char* truth(bool value) { return value ? "true" : "false"; }

std::string local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %T", localtime_r(&now, &parts));
  return text.data();
}

/// "2.28.9" as 22809, and none as 0.
std::int64_t version_code(const std::string& version) {
  std::int64_t code = 0;
  for (const std::string& part : split(version, '.'))
    code = 100 * code + to_integer(part).value_or(0);
  return code;
}

/// Only those that a run records, since the whole environment may hold secrets.
Json variables_in(const Texts& environment) {
  constexpr std::string_view prefix = keys::variable;
  Json variables = Json::array();
  for (const auto& [name, value] : environment) {
    if (name.starts_with(prefix)) variables.push_back(name.substr(prefix.size()) + '=' + value);
  }
  return variables;
}

Json config_of(const NcclTestsSweep& sweep, std::span<const LoggedDevice> devices) {
  const bool grows = sweep.step_factor > 1;
  Json config{{"nthreads", sweep.threads},
              {"ngpus", sweep.gpus},
              {"minimum_bytes", sweep.first_bytes},
              {"maximum_bytes", sweep.last_bytes},
              {grows ? "step_factor" : "step_bytes", grows ? sweep.step_factor : sweep.step_bytes},
              {"warmup_iters", sweep.warmup},
              {"iterations", sweep.samples},
              {"aggregated_iterations", sweep.grouped},
              {"validation", sweep.validation},
              {"graph", sweep.graph_launches},
              {"blocking_collectives", truth(sweep.blocking > 0)},
              {"per_iter_timing", truth(false)},
              {"per_iter_skip", 0},
              {"parallel_init", truth(false)}};
  const auto number = [](const std::string& text) { return to_integer(text).value_or(0); };
  for (const LoggedDevice& one : devices) {
    config["devices"].push_back({{"rank", one.rank},
                                 {"group", number(one.group)},
                                 {"pid", number(one.pid)},
                                 {"hostname", one.host},
                                 {"device", number(one.device)},
                                 {"device_hex", one.bus_id},
                                 {"device_info", one.name}});
  }
  return config;
}

}  // namespace

void NcclTestsJson::require_writable(const std::string& path) {
  if (access((std::filesystem::absolute(path).parent_path() / "").c_str(), W_OK) != 0)
    throw InputError("-J cannot make {}: {}; name another folder", path, system_reason());
}

NcclTestsJson::NcclTestsJson(const NcclTestsCall& call, const Texts& environment,
                             std::span<const LoggedDevice> devices)
    : sweep_(call.sweep), path_(call.json_file) {
  for (int number = 0;; path_ = fmt::format("{}.{}", call.json_file, number++)) {
    if (std::FILE* made = std::fopen(path_.c_str(), "wxe")) {
      file_.reset(made);
      break;
    }
    if (errno != EEXIST) throw RunError("-J cannot make {}: {}", path_, system_reason());
  }
  // NOLINTNEXTLINE(clang-analyzer-unix.Stream): it does not see unique_ptr close the file.
  std::string start = text_of({{"version", 3},
                               {"start_time", local_time()},
                               {"args", call.typed},
                               {"env", variables_in(environment)},
                               {"nccl_version", version_code(value_or(environment, keys::nccl))},
                               {"config", config_of(sweep_, devices)}});
  start.back() = ',';
  write(start + "\"results\":[", end_of_results);
}

void NcclTestsJson::add(const NcclTestsRow& row) {
  const auto figures = [&](const NcclTestsRow::Figures& one) {
    const bool known = one.wrong || sweep_.validation > 0;
    return Json{{"time", one.time_us},
                {"alg_bw", one.algbw},
                {"bus_bw", one.busbw},
                {"nwrong", known ? Json(one.wrong ? 1.0 : 0.0) : Json()}};
  };
  write((std::exchange(has_rows_, true) ? ",\n" : "\n") +
            text_of({{"size", row.size},
                     {"count", row.count},
                     {"type", row.type},
                     {"redop", row.redop},
                     {"root", fmt::format("{:>6}", row.root)},
                     {"out_of_place", figures(row.placements[0])},
                     {"in_place", figures(row.placements[1])},
                     {"actual_iterations", sweep_.samples},
                     {"experiment_name", ""}}),
        end_of_results);
}

void NcclTestsJson::finish(const NcclTestsTable& table) {
  const char* speed = sweep_.expected_busbw ? truth(!table.too_slow()) : "unchecked";
  std::string end =
      text_of({{"out_of_bounds", {{"count", table.wrong()}, {"okay", truth(table.wrong() == 0)}}},
               {"average_bus_bandwidth", {{"bandwidth", table.mean_busbw()}, {"okay", speed}}},
               {"errors", Json::array({""})},
               {"end_time", local_time()}});
  end.front() = ',';
  write("\n]" + end + '\n', "");
}

void NcclTestsJson::write(const std::string& text, std::string_view ending) {
  const std::string all = text + std::string(ending);
  if (std::fputs(all.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0 ||
      std::fseek(file_.get(), -static_cast<long>(ending.size()), SEEK_CUR) != 0)
    throw RunError("-J cannot write {}: {}", path_, system_reason());
}

}  // namespace moebench
