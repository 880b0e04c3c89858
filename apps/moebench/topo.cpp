#include <cstdio>

#include "base/files.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "commands.hpp"
#include "text/text_file.hpp"
#include "topology/binding.hpp"
#include "topology/sources.hpp"

namespace moebench {
namespace {

constexpr std::size_t largest_file = 64 * mib;
constexpr std::uint64_t most_node_ranks = 4096;

/// Nothing if no file is named.
std::optional<TopologySources> saved_sources(const Arguments& arguments) {
  std::optional<TopologySources> sources;
  const auto add = [&](const std::string& path, SourceKind stated) {
    add_source(sources ? *sources : sources.emplace(),
               {one_line(path), read_text(path, largest_file)}, stated);
  };
  for (const auto& [option, kind] : {std::pair{"--hwloc-xml", &TopologySources::hwloc_xml},
                                     {"--nccl-xml", &TopologySources::nccl_xml},
                                     {"--nvlink-status", &TopologySources::nvlink_status}}) {
    if (arguments.given(option)) add(arguments.text(option), kind);
  }
  for (const std::string& path : arguments.values("FILE")) add(path, nullptr);
  return sources;
}

ExitStatus run_topo(const Arguments& arguments, const std::string& /*command_line*/) {
  const std::size_t ranks =
      arguments.given("--ranks") ? arguments.count("--ranks", 1, most_node_ranks) : 0;
  const std::optional<TopologySources> sources = saved_sources(arguments);
  const NodeTopology topology = sources ? read_topology(*sources) : live_topology();
  const std::vector launched(ranks,
                             sources ? topology.machine.allowed_cpus : Binder().current_cpus());
  const Placement placement = plan_placement(topology.machine, Bind::automatic, launched);
  const auto format = arguments.given("--json") ? topo_json : topo_text;
  std::fputs(format(topology, placement).c_str(), stdout);
  return ExitStatus::success;
}

}  // namespace

Command topo_command() {
  return {.name = "topo",
          .summary = "Show a node, its GPU links and where ranks would sit",
          .examples = {"moebench topo --ranks 8", "moebench topo node.xml --ranks 4 --json",
                       "moebench topo topo-m.txt nvlink.txt"},
          .options = {{"FILE", "[FILE]",
                       "The output of 'nvidia-smi topo -m', or any of the files below [this node]"},
                      {"--hwloc-xml", "FILE", "A node saved by 'lstopo node.xml'"},
                      {"--nccl-xml", "FILE", "NCCL's topology, as NCCL_TOPO_DUMP_FILE saves it"},
                      {"--nvlink-status", "FILE", "The output of 'nvidia-smi nvlink --status'"},
                      {"--ranks", "N", "Show where --bind auto would pin N ranks on the node"},
                      {"--json", "", "Print JSON instead of tables"}},
          .run = run_topo};
}

}  // namespace moebench
