#include "tools/nccl_tests/stand_in.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/files.hpp"
#include "run/job/job.hpp"
#include "run/job/print.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

std::vector<Experiment> plan_what_fits(const Arguments& arguments, const Context& context) {
  std::vector<Experiment> experiments = find_benchmark("coll").plan(arguments, context);
  for (Experiment& experiment : experiments) experiment.optional = true;
  // If even the smallest fits only in place, there would be no row to print.
  experiments.front().optional = false;
  return experiments;
}

std::string temporary_folder(MpiRanks& world) {
  std::string folder;
  agree_on_input(world, [&] {
    if (world.rank() != 0) return;
    std::error_code unset;
    folder = fs::temp_directory_path(unset) / "moebench-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr)
      throw InputError("cannot make {}: {}; set TMPDIR, or give --out", folder, system_reason());
  });
  return world.broadcast(folder, 0);
}

/// All ranks of a host do this at once, and one stops at a file that another has just removed.
void remove_together(const fs::path& folder) {
  std::error_code failure;
  do {
    fs::remove_all(folder, failure);
  } while (failure == std::errc::no_such_file_or_directory && fs::exists(folder));
}

}  // namespace

Command stand_in_command(const NcclTestsSweep& sweep) {
  Benchmark coll = find_benchmark("coll");
  coll.plan = plan_what_fits;
  const auto temporary = std::make_shared<std::string>();
  Command command = benchmark_command(
      coll,
      {.folder = [temporary](MpiRanks& world) { return *temporary = temporary_folder(world); },
       .print = [sweep](const Arguments& arguments,
                        const fs::path& run) { print_nccl_tests_log(arguments, run, sweep); }});
  command.run = [temporary, run = command.run](const Arguments& arguments,
                                               const std::string& command_line) {
    const ExitStatus status = run(arguments, command_line);
    // The message of an unfinished run points to its folder.
    if (!temporary->empty() && status != ExitStatus::unfinished) remove_together(*temporary);
    return status;
  };
  return command;
}

}  // namespace moebench
