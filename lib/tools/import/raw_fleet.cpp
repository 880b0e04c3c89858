#include "tools/import/raw_fleet.hpp"

#include <set>

#include "tools/import/inputs.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

void read_node(const std::string& node, std::vector<fs::path> files, Harvest& harvest) {
  // Later files win: gpu.txt names the chip better than environment.json, and the cold start is
  // asked for the library before the warm one.
  std::stable_partition(files.begin(), files.end(), [](const fs::path& file) {
    return file.filename() == "environment.json" || file.filename() == "bench_warm_compile.jsonl";
  });
  for (const fs::path& file : files) {
    try {
      FleetFile read = read_fleet_file(file, harvest);
      for (const auto& [field, value] : read.fields)
        harvest.environment[fmt::format("fleet.{}.{}", field, node)] = value;
      for (CaseRecord& record : read.cases) {
        record.key.axes["node"] = node;
        harvest.cases.push_back(std::move(record));
      }
      harvest.files.push_back(file);
    } catch (const InputError& error) {
      harvest.warn("not imported: {}", error.what());
    }
  }
}

}  // namespace

bool RawFleet::claim(const fs::path& file) {
  if (!is_fleet_file(file)) return false;
  const fs::path results = full_path(file).parent_path();
  if (!results.filename().string().starts_with("results_")) return false;
  nodes_[results.parent_path()][results].push_back(file);
  return true;
}

void RawFleet::finish(std::span<const fs::path> folders, Harvest& harvest) {
  if (nodes_.empty()) return;
  std::set<fs::path> fleets, used;
  const auto use = [&](fs::path path) {
    while (used.insert(path).second) path = path.parent_path();
  };
  for (const fs::path& file : harvest.files) use(full_path(file));
  for (const auto& [folder, results] : nodes_) {
    fleets.insert(folder.parent_path());
    use(folder);
  }
  for (const fs::path& given : folders) {
    const fs::path folder = full_path(given);
    if (fleets.contains(folder.parent_path()) && !used.contains(folder)) nodes_[folder];
  }
  std::map<fs::path, int> namesakes;
  for (const auto& [folder, results] : nodes_) ++namesakes[folder.filename()];
  const std::size_t shared = shared_folder_length(std::vector(fleets.begin(), fleets.end()));
  for (const auto& [folder, results] : nodes_) {
    const std::string node =
        one_line(namesakes[folder.filename()] > 1 ? folder.string().substr(shared)
                                                  : folder.filename().string());
    harvest.environment["fleet.node." + node] = "1";
    if (results.empty()) continue;
    if (results.size() > 1) {
      harvest.warn(
          "{} has {}; only the last by name, {}, is imported. Import another by its own path",
          folder.string(), counted(results.size(), "results folder"),
          results.rbegin()->first.filename().string());
    }
    read_node(node, results.rbegin()->second, harvest);
  }
}

}  // namespace moebench
