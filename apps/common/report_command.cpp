#include "common/report_command.hpp"

#include <cstdio>

namespace moebench {
namespace {

ExitStatus run(const Arguments& arguments, const SwitchesOf& switches) {
  const std::vector<std::filesystem::path> runs(arguments.values("RUN").begin(),
                                                arguments.values("RUN").end());
  if (arguments.text("--out").empty() && (runs.size() > 1 || arguments.given("--out"))) {
    throw InputError("the tables need a folder of their own; give --out DIR");
  }
  const Report report = write_report(
      runs, arguments.given("--out") ? std::filesystem::path(arguments.text("--out")) : runs[0],
      arguments.given("--system") ? std::optional(load_system(arguments.text("--system")))
                                  : std::nullopt,
      switches);
  std::fputs(report.text.c_str(), stdout);
  return report.status;
}

}  // namespace

Option topology_option() {
  return {"--topology", "FILE", "Slurm's topology.conf, so that a slow switch can be named"};
}

Command report_command(SwitchesOf (*read_switches)(const std::string& path)) {
  Command command{
      .name = "report",
      .summary = "Rebuild every table from a run's HDF5 files, also of an interrupted run",
      .examples = {"moebench report run", "moebench report monday tuesday --out both"},
      .options = {{"RUN", "DIR", "The folders of one or more runs"},
                  {"--out", "DIR", "Where the tables go [the run's own folder]"},
                  system_option()},
      .run = [read_switches](const Arguments& arguments, const std::string& /*command_line*/) {
        const bool given = read_switches != nullptr && arguments.given("--topology");
        return run(arguments, given ? read_switches(arguments.text("--topology")) : nullptr);
      }};
  if (read_switches != nullptr) command.options.push_back(topology_option());
  return command;
}

}  // namespace moebench
