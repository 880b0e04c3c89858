#include <cstdio>

#include "base/files.hpp"
#include "base/units.hpp"
#include "commands.hpp"
#include "text/text_file.hpp"
#include "topology/binding.hpp"
#include "topology/node_topology.hpp"

namespace moebench {
namespace {

constexpr std::size_t largest_file = 64 * mib;
constexpr std::uint64_t most_node_ranks = 4096;

std::optional<TopologyText> saved(const Arguments& arguments, std::string_view option) {
  if (!arguments.given(option)) return std::nullopt;
  const std::string& path = arguments.text(option);
  return TopologyText{path, read_text(path, largest_file)};
}

ExitStatus run_topo(const Arguments& arguments, const std::string& /*command_line*/) {
  const std::size_t ranks =
      arguments.given("--ranks") ? arguments.count("--ranks", 1, most_node_ranks) : 0;
  const TopologySources sources{saved(arguments, "--hwloc-xml"), saved(arguments, "--nccl-xml"),
                                saved(arguments, "--nvlink-status")};
  const bool live = !sources.hwloc_xml && !sources.nccl_xml && !sources.nvlink_status;
  const NodeTopology topology = live ? live_topology() : read_topology(sources);
  const std::vector launched(ranks, live ? Binder().current_cpus() : topology.machine.allowed_cpus);
  const Placement placement = plan_placement(topology.machine, Bind::automatic, launched);
  const auto format = arguments.given("--json") ? topo_json : topo_text;
  std::fputs(format(topology, placement).c_str(), stdout);
  return ExitStatus::success;
}

}  // namespace

Command topo_command() {
  return {
      .name = "topo",
      .summary = "Show a node, its GPU links and where ranks would sit",
      .examples = {"moebench topo --ranks 8", "moebench topo --hwloc-xml node.xml --ranks 4 --json",
                   "moebench topo --nccl-xml topo.xml --nvlink-status nvlink.txt"},
      .options = {{"--hwloc-xml", "FILE", "A node saved by 'lstopo node.xml'"},
                  {"--nccl-xml", "FILE", "NCCL's topology, as NCCL_TOPO_DUMP_FILE saves it"},
                  {"--nvlink-status", "FILE", "The output of 'nvidia-smi nvlink --status'"},
                  {"--ranks", "N", "Show where --bind auto would pin N ranks on the node"},
                  {"--json", "", "Print JSON instead of tables"}},
      .run = run_topo};
}

}  // namespace moebench
