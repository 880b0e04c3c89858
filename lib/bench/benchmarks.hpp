#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/options.hpp"
#include "bench/context.hpp"

namespace moebench {

/// Options and their values, as typed.
using OptionValues = std::vector<std::pair<std::string, std::string>>;

/// A subcommand that measures. It plans experiments; the harness times, checks and records them.
struct Benchmark {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Option> options;
  /// Collective. It throws InputError on all ranks or on none.
  std::function<std::vector<Experiment>(const Arguments& arguments, const Context& context)> plan;
  /// What `suite` passes it under each preset.
  OptionValues quick;
  OptionValues full;
  bool in_suite = true;
  /// False if it needs no back end, so that a node whose links are broken can still run it.
  bool communicates = true;
  /// Whether it calls MPI from a second thread.
  bool threads = false;
  /// Whether its cases' keys hold MPI's thread level, since a raised one slows small messages.
  bool labels_thread_level = false;
  /// Plans further experiments from this rank's cases so far, until it plans none. Collective.
  std::vector<Experiment> (*follow_up)(const Context& context, const RankRecord& own) = nullptr;
  /// Whether a health finding gives exit status 1.
  bool exits_on_findings = false;
  /// Whether the options ask for nccl-tests' layout in place of the summary.
  bool (*wants_nccl_tests)(const Arguments& arguments) = nullptr;
  /// Environment variables for a run on GPUs, unless the user has set them.
  Texts gpu_variables;

  /// Plans with these options, and the defaults of the others.
  std::vector<Experiment> plan_with(const OptionValues& values, const Context& context) const;
};

/// Every benchmark, and last `suite`, which runs the others.
std::vector<Benchmark> all_benchmarks();
/// The benchmark of that name, which must exist.
Benchmark find_benchmark(std::string_view name);

}  // namespace moebench
