#include "tools/compare/environment.hpp"

#include <algorithm>
#include <set>

namespace moebench {
namespace {

/// What names one run or job, what repeats the command, and the first rank's place, which is taken
/// from all ranks instead.
bool says_nothing(const std::string& name) {
  static const std::set<std::string> names{
      "run_id",   "started",  "resumed", "pid",  "env.SLURM_JOB_ID", "env.SLURM_STEP_ID",
      "host",     "node",     "gpu",     "numa", "gpu_uuid",         "gpu_bus_id",
      "imported", "gpu_name", "options"};
  return names.contains(name) || name.starts_with("warning.");
}

std::string without_out(const std::string& command) {
  std::string kept = command;
  for (std::size_t start = 0; (start = kept.find(" --out", start)) != std::string::npos;) {
    std::size_t end = start + 7;
    for (bool quoted = false; end < kept.size() && (quoted || kept[end] != ' '); ++end) {
      if (!quoted && kept[end] == '\\') {
        ++end;
      } else if (kept[end] == '\'') {
        quoted = !quoted;
      }
    }
    kept.erase(start, end - start);
  }
  return kept;
}

std::string listed(const std::set<std::string>& items, std::string_view separator) {
  return join(std::vector(items.begin(), items.end()), separator);
}

Texts settings_of(const Run& run) {
  Texts settings;
  for (const auto& [name, value] : run.environment) {
    if (!says_nothing(name) && !value.empty()) settings[name] = value;
  }
  if (run.imported()) {
    settings["imported"] = "yes";
    settings.erase("command");
    return settings;
  }
  if (settings.contains("command")) settings["command"] = without_out(settings["command"]);
  std::map<std::string, std::set<std::string>> of_ranks;
  for (const auto& [rank, place] : run.places) {
    of_ranks["hosts"].insert(place.host);
    of_ranks["machine"].insert(place.machine);
    // Without the bus id.
    of_ranks["gpu_name"].insert(place.gpu.substr(0, place.gpu.rfind(' ')));
  }
  for (const auto& [name, values] : of_ranks) settings[name] = listed(values, ", ");
  settings["ranks"] = std::to_string(run.ranks);
  std::erase_if(settings, [](const auto& entry) { return entry.second.empty(); });
  return settings;
}

}  // namespace

std::vector<EnvironmentDifference> environment_differences(const RunSides& sides) {
  std::array<std::vector<Texts>, 2> settings;
  std::set<std::string> names;
  for (const std::size_t side : {0, 1}) {
    for (const Run& run : sides[side]) {
      for (const auto& entry : settings[side].emplace_back(settings_of(run)))
        names.insert(entry.first);
    }
  }
  std::vector<EnvironmentDifference> differences;
  for (const std::string& name : names) {
    std::array<std::set<std::string>, 2> values;
    for (const std::size_t side : {0, 1}) {
      for (const Texts& run : settings[side])
        values[side].insert(run.contains(name) ? run.at(name) : "(none)");
    }
    if (values[0] != values[1])
      differences.push_back({name, {listed(values[0], " or "), listed(values[1], " or ")}});
  }
  return differences;
}

}  // namespace moebench
