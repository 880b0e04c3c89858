#include "gpu_run.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench::test {

Words words(std::string_view text) {
  Words all = split(text, ' ');
  std::erase(all, "");
  return all;
}

GpuRun::GpuRun(const Job& job) {
  const Words command = Words{job.simulated ? MOEBENCH_SIM_PROGRAM : moebench_path()} +
                        words(job.arguments) + words("--warmup 1 --samples 2 --timeout 60 --out") +
                        Words{path()};
  Words start = Words{"env"} + words(job.environment);
  if (job.simulated) {
    // Ranks may outnumber the cores, and the simulated GPUs need the cores too.
    start.emplace_back("OMPI_MCA_mpi_yield_when_idle=1");
    start.push_back(
        fmt::format("PATH={}:{}", source_path("test/sim/bin").string(), std::getenv("PATH")));
  }
  if (job.last_rank_environment.empty()) {
    outcome_ = run_program(launcher(job.ranks) + start + command);
    return;
  }
  Words last = launcher(1);
  last.front() = ":";
  outcome_ = run_program(launcher(job.ranks - 1) + start + command + last + start +
                         words(job.last_rank_environment) + command);
}

std::string GpuRun::read(std::string_view name) const { return read_bytes(path(name), gib); }

void GpuRun::expect_passed(std::string_view backends, std::string_view operations) const {
  ASSERT_EQ(outcome_.status, 0) << outcome_.err << outcome_.out;
  EXPECT_THAT(outcome_.err, Not(HasSubstr("simulator refuses")));
  for (const std::string& backend : split(backends, ',')) {
    for (const std::string& op : split(operations, ',')) {
      EXPECT_GT(count({{"backend", backend}, {"op", op}, {"status", "ok"}, {"samples", "2"}}), 0)
          << op << " on " << backend;
    }
  }
}

}  // namespace moebench::test
