#pragma once

#include <filesystem>
#include <string>

#include "bench/benchmarks.hpp"
#include "report/nccl_tests_layout.hpp"

namespace moebench {

/// Prints what the options ask for: `summary`, or the run in nccl-tests' layout.
void print_results(const Benchmark& benchmark, const Arguments& arguments,
                   const std::filesystem::path& run, const std::string& summary);

/// Prints on stderr the findings, for which nccl-tests' layout has no place.
void print_nccl_tests_notes(const Arguments& arguments, const Run& run);

}  // namespace moebench
