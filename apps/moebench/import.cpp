#include "tools/import/import.hpp"

#include <unistd.h>

#include <cstdio>

#include "commands.hpp"
#include "common/report_command.hpp"
#include "predict/system.hpp"
#include "record/run_directory.hpp"
#include "report/report.hpp"
#include "switches.hpp"

namespace moebench {
namespace {

ExitStatus import_main(const Arguments& arguments, const std::string& command_line) {
  const LogHints hints = read_log_hints(arguments);
  const std::filesystem::path out = choose_new_run(arguments);
  const std::vector<std::filesystem::path> paths(arguments.values("PATH").begin(),
                                                 arguments.values("PATH").end());
  const std::string system =
      arguments.given("--system") ? stored_form(load_system(arguments.text("--system"))) : "";
  const SwitchesOf switches =
      arguments.given("--topology") ? read_switches(arguments.text("--topology")) : nullptr;
  Imported imported = read_inputs(paths, hints);
  require_hints_used(hints, imported);
  if (!system.empty()) imported.environment[keys::system] = {system};
  // Logs have no date, and a verdict on nodes needs one.
  if (!imported.tests.empty()) imported.environment[keys::started] = {utc_time_stamp()};
  // The summary has them too, but nobody may be looking at it.
  if (isatty(STDOUT_FILENO) == 0) {
    for (const std::string& warning : imported.warnings)
      fmt::print(stderr, "moebench: warning: {}\n", warning);
  }
  store_import(std::move(imported), out, command_line);
  std::fputs(write_report({out}, out, {}, switches).text.c_str(), stdout);
  // What the logs say of their own runs is no failure of the import, but a full disk is.
  const bool written =
      std::filesystem::exists(out / "summary.csv") && std::filesystem::exists(out / "summary.md");
  return written ? ExitStatus::success : ExitStatus::unfinished;
}

}  // namespace

Command import_command() {
  std::vector<Option> options{
      {"PATH", "PATH", "Files, or folders to search; each file's format is detected"},
      {"--out", "RUN", "A new folder for the run [moebench-<time>]"}};
  for (Option& option : log_hint_options()) options.push_back(std::move(option));
  options.push_back(system_option());
  options.push_back(topology_option());
  return {.name = "import",
          .summary = "Turn other benchmarks' logs, or raw sample tables, into a run",
          .examples = {"moebench import all_reduce.log --out before",
                       "moebench import pairwise-logs/ --out pairs",
                       "moebench import osu_alltoall.txt --ranks 16 --nodes 2 --out osu"},
          .options = options,
          .run = import_main};
}

}  // namespace moebench
