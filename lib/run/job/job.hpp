#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "bench/benchmarks.hpp"
#include "cli/command.hpp"
#include "measure/harness.hpp"

namespace moebench {

/// How a run meets its user, where that is not the usual way. Any member may be empty.
struct Presentation {
  /// The run's folder if --out is not given. Collective.
  std::function<std::string(MpiRanks& world)> folder;
  /// Prints the results, once the run's tables are written.
  std::function<void(const Arguments& arguments, const std::filesystem::path& run)> print;
  /// Has the experiments measured, and shows results as they come. `own` is the journal's.
  std::function<void(MpiRanks& world, const RankRecord& own, const MeasureOne&)> measure;
  /// Whether what was printed misses a limit that the user set, which gives exit status 1.
  std::function<bool()> failed;
};

/// The command for one run: start MPI, pin, plan, validate, measure, store and, on rank 0, report.
/// It has the benchmark's own options, and then those that every benchmark takes.
Command benchmark_command(const Benchmark& benchmark, const Presentation& presentation = {});

/// The command that times one kernel on all ranks for `ab`. It makes no run folder.
Command kernel_command();

}  // namespace moebench
