#include "run/job/print.hpp"

#include <algorithm>
#include <cstdio>

#include "report/sections.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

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

}  // namespace

void print_nccl_tests_notes(const Arguments& arguments, const Run& run) {
  Document notes(run.marks());
  report_findings(run, expectations_of(run, {}), notes);
  if (!arguments.given("--backend") && !run.cases.empty() &&
      run.cases[0].traits.baseline == RecordedTraits::host) {
    notes.paragraph(
        "There is no GPU, so these are MPI's figures in host memory, not NCCL's. --backend nccl "
        "makes that an error.");
  }
  std::fputs(notes.text().c_str(), stderr);
}

void print_results(const Benchmark& benchmark, const Arguments& arguments, const fs::path& run,
                   const std::string& summary) {
  if (benchmark.wants_nccl_tests == nullptr || !benchmark.wants_nccl_tests(arguments)) {
    std::fputs(summary.c_str(), stdout);
    return;
  }
  std::fprintf(stderr, "More in %s.\n", one_line((run / "summary.md").string()).c_str());
  const Run loaded = load_run(run);
  print_nccl_tests_notes(arguments, loaded);
  std::fputs(nccl_tests_log(loaded, logged_ranks(run), sweep_of(arguments)).c_str(), stdout);
}

}  // namespace moebench
