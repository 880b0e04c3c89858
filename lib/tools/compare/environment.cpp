#include <set>

#include "text/host_names.hpp"
#include "tools/compare/report.hpp"

namespace moebench {
namespace {

/// What names one run or job, what repeats the command, and the first rank's place, which is taken
/// from all ranks instead.
bool differs_trivially(const std::string& name) {
  static const std::set<std::string> names{
      keys::run_id,        keys::started,    keys::resumed,  keys::pid,      "env.SLURM_JOB_ID",
      "env.SLURM_STEP_ID", keys::host,       keys::node,     keys::gpu,      keys::numa,
      keys::gpu_uuid,      keys::gpu_bus_id, keys::imported, keys::gpu_name, keys::options};
  // Variants that are nearly as fast win by turns, which is part of the spread between runs.
  const bool measured = name.starts_with(keys::choice) && name.find(".fallback.") == name.npos;
  return names.contains(name) || name.starts_with(keys::warning) || measured;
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
    if (!differs_trivially(name) && !value.empty()) settings[name] = value;
  }
  if (run.imported()) {
    settings[keys::imported] = "yes";
    // These are the importer's, and not the measurement's.
    settings.erase(keys::command);
    settings.erase(keys::moebench);
    // So that a log's GPU meets a run's.
    if (const auto device = settings.extract(keys::device))
      settings[keys::gpu_name] = device.mapped();
    return settings;
  }
  if (settings.contains(keys::command))
    settings[keys::command] = without_out(settings[keys::command]);
  std::map<std::string, std::set<std::string>> of_ranks;
  for (const auto& [rank, place] : run.places) {
    of_ranks[keys::hosts].insert(place.host);
    of_ranks[keys::machine].insert(place.machine);
    // Without the bus id.
    of_ranks[keys::gpu_name].insert(place.gpu.substr(0, place.gpu.rfind(' ')));
  }
  for (const auto& [name, values] : of_ranks)
    settings[name] = name == keys::hosts ? format_hosts(values) : listed(values, ", ");
  settings["ranks"] = std::to_string(run.ranks);
  std::erase_if(settings, [](const auto& entry) { return entry.second.empty(); });
  return settings;
}

/// What a log lacks may still have been set, and a run of our own does not read NCCL's debug lines.
bool is_untold(const Texts& settings, const std::string& name) {
  return settings.contains(keys::imported) || name == keys::gpudirect ||
         name == keys::nccl_network || name == keys::nccl_nics || name == keys::nccl_transports;
}

}  // namespace

Table environment_differences(const RunSides& sides) {
  const std::array settings{mapped(sides[0], settings_of), mapped(sides[1], settings_of)};
  std::map<std::string, std::array<std::set<std::string>, 2>> values;
  for (const auto& side : settings) {
    for (const Texts& run : side) {
      for (const auto& entry : run) values[entry.first];
    }
  }
  Table table({"name", "base", "new"});
  for (auto& [name, seen] : values) {
    for (const std::size_t side : {0, 1}) {
      for (const Texts& run : settings[side])
        seen[side].insert(value_or(run, name, is_untold(run, name) ? "(unknown)" : "(none)"));
    }
    if (seen[0] != seen[1]) table.add({name, listed(seen[0], " or "), listed(seen[1], " or ")});
  }
  return table;
}

}  // namespace moebench
