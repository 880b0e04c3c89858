#include "nccl_tests.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "bench/coll_format.hpp"
#include "core/files.hpp"
#include "job.hpp"
#include "launch/mpi_session.hpp"
#include "report/sections.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

Benchmark find_coll() {
  const std::vector<Benchmark> all = all_benchmarks();
  return *std::find_if(all.begin(), all.end(), [](const auto& one) { return one.name == "coll"; });
}

std::vector<Experiment> plan_what_fits(const Arguments& arguments, const Site& site) {
  std::vector<Experiment> experiments = find_coll().plan(arguments, site);
  for (Experiment& experiment : experiments) experiment.optional = true;
  // If even the smallest fits only in place, there would be no row to print.
  experiments.front().optional = false;
  return experiments;
}

NcclTestsSweep sweep_of(const Arguments& arguments) {
  std::vector<std::uint64_t> sizes = arguments.counts("--sizes", 1, UINT64_MAX);
  std::sort(sizes.begin(), sizes.end());
  NcclTestsSweep sweep{.first_bytes = sizes.front(),
                       .last_bytes = sizes.back(),
                       .warmup = arguments.count("--warmup", 0, UINT64_MAX),
                       .graph_launches = arguments.given("--graph") ? 1U : 0U};
  if (sizes.size() > 1) {
    sweep.step_bytes = sizes[1] - sizes[0];
    const bool even = sizes.size() > 2 && sizes[2] - sizes[1] == sweep.step_bytes;
    if (!even && sizes[1] % sizes[0] == 0) sweep.step_factor = sizes[1] / sizes[0];
  }
  return sweep;
}

void print_log(const Arguments& arguments, const fs::path& path, const NcclTestsSweep& sweep) {
  const Run run = load_run(path);
  Document notes(run.simulated());
  report_findings(run, notes);
  if (!arguments.given("--backend") && !run.cases.empty() && run.cases[0].key.backend == "mpi") {
    notes.paragraph(
        "There is no GPU, so these are MPI's figures in host memory, not NCCL's. --backend nccl "
        "makes that an error.");
  }
  std::fputs(notes.text().c_str(), stderr);
  std::fputs(nccl_tests_log(run, logged_ranks(path), sweep).c_str(), stdout);
}

std::string temporary_folder(Communicator& world) {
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

Command coll_command() {
  const auto print = [](const Arguments& arguments, const fs::path& run,
                        const std::string& summary) {
    if (!wants_nccl_tests(arguments)) {
      std::fputs(summary.c_str(), stdout);
      return;
    }
    std::fprintf(stderr, "More in %s.\n", one_line((run / "summary.md").string()).c_str());
    print_log(arguments, run, sweep_of(arguments));
  };
  return benchmark_command(find_coll(), {.print = print});
}

Command stand_in_command(const NcclTestsSweep& sweep) {
  Benchmark coll = find_coll();
  coll.plan = plan_what_fits;
  const auto temporary = std::make_shared<std::string>();
  Command command = benchmark_command(
      coll, {[temporary](Communicator& world) { return *temporary = temporary_folder(world); },
             [sweep](const Arguments& arguments, const fs::path& run, const std::string&) {
               print_log(arguments, run, sweep);
             }});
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
