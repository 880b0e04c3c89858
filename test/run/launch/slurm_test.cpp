#include <fmt/core.h>

#include "support/csv.hpp"
#include "support/messages.hpp"

namespace moebench::test {
namespace {

using ::testing::Contains;

class Slurm : public testing::Test {
 protected:
  void SetUp() override {
    static const Outcome trial = run_program({cluster(), "true"});
    constexpr int impossible = 77;
    if (trial.status == impossible) GTEST_SKIP() << "no Slurm here: " << trial.err;
    ASSERT_EQ(trial.status, 0) << trial.err;
  }

  static std::string cluster() { return source_path("test/run/launch/slurm.sh"); }

  /// Runs a script on the login host, in the scratch folder, with moebench in PATH.
  Outcome login(const std::string& script, const Words& options = {}) const {
    const std::string bin = std::filesystem::path(moebench_path()).parent_path();
    // The nodes share this machine's cores, and Open MPI cannot know that.
    return run_program(Words{cluster()} + options +
                       Words{"env", "-C", scratch.path(), "OMPI_MCA_mpi_yield_when_idle=1", "bash",
                             "-ec", "PATH=$0:$PATH\n" + script, bin});
  }

  /// The job's log comes back as stdout.
  Outcome submit(const std::string& options, const std::string& script,
                 const std::string& arguments, const Words& cluster_options = {}) const {
    // sbatch --wait polls at ever longer intervals.
    return login(fmt::format(R"(job=$(sbatch --parsable {} '{}' {})
                                while [[ $(squeue -h -j $job) ]]; do sleep 0.3; done
                                cat moebench-*-$job.log
                                exit $(scontrol show job $job | grep -Po ' ExitCode=\K\d+'))",
                             options, source_path("jobscripts/" + script).string(), arguments),
                 cluster_options);
  }

  std::size_t passed(const std::string& run, Row wanted) const {
    wanted["status"] = "ok";
    return where(read_csv(scratch.path(run + "/summary.csv")), wanted).size();
  }

  Scratch scratch;
};

TEST_F(Slurm, BareSrunRunsTheSuiteWherePmixIsTheDefault) {
  const Outcome outcome = login("srun -N2 moebench suite", {"--default-mpi", "pmix"});
  ASSERT_EQ(outcome.status, 0) << outcome.err << outcome.out;
  EXPECT_THAT(outcome.out, HasSubstr("2 ranks on 2 hosts"));
  EXPECT_THAT(messages(outcome.err), Not(Contains(HasSubstr("Export it"))));
  for (const char* benchmark : {"moe", "coll", "async", "p2p"})
    EXPECT_GT(passed("moebench-1", {{"benchmark", benchmark}, {"nodes", "2"}}), 0) << benchmark;
}

TEST_F(Slurm, AStepThatCannotStartMpiSaysHowOnce) {
  for (const char* step : {"-N2 -n4 --kill-on-bad-exit", "-n1"}) {
    expect_refusal(login(fmt::format("srun {} moebench suite", step)),
                   {"neither PMI nor PMIx", "--mpi=pmix"});
  }
  expect_refusal(login("srun -N2 moebench coll --typo"), {"--typo"});
}

TEST_F(Slurm, Pmi2WorksOrSaysWhyNot) {
  const Outcome outcome = login("srun -N2 --mpi=pmi2 moebench coll --op barrier --samples 1");
  if (outcome.status == 0) {
    EXPECT_GT(passed("moebench-1", {{"ranks", "2"}}), 0);
  } else {
    expect_refusal(outcome, {"PMI-2", "--mpi=pmix"});
  }
}

TEST_F(Slurm, AJobsShellRunsMpirunAndSerialCommands) {
  scratch.write("job", R"(#!/bin/sh -e
    mpirun -np 2 --map-by node moebench coll --op barrier --samples 1 --out $1
    moebench report $1)");
  const Outcome outcome = login(R"(sbatch --wait -N2 -n4 job batch
                                   salloc -N2 -n4 sh -e job shell
                                   srun -N2 moebench report batch >once)");
  ASSERT_EQ(outcome.status, 0) << outcome.err << scratch.read("slurm-1.out");
  for (const char* run : {"batch", "shell"})
    EXPECT_GT(passed(run, {{"ranks", "2"}, {"nodes", "2"}}), 0) << run;
  const std::string once = scratch.read("once");
  EXPECT_THAT(once, HasSubstr("OK: "));
  EXPECT_EQ(once.find("OK: "), once.rfind("OK: "));
}

TEST_F(Slurm, AVariableThatReachedOneNodeIsNamed) {
  scratch.write("task", R"(if [ $SLURMD_NODENAME = node2 ]; then export UCX_RNDV_THRESH=8k; fi
                           exec moebench coll --op barrier --samples 1 --out run)");
  const Outcome outcome = login("srun -N2 --mpi=pmix sh task");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(messages(outcome.err),
              ElementsAre(HasSubstr(
                  "UCX_RNDV_THRESH is not set on rank 0 (node1) but '8k' on rank 1 (node2)")));
}

TEST_F(Slurm, TheCpuSuiteScriptRuns) {
  const Outcome outcome = submit("", "cpu_suite.sbatch", "--samples 1 --warmup 0");
  ASSERT_EQ(outcome.status, 0) << outcome.err << outcome.out;
  for (const char* backend : {"mpi", "shm"})
    EXPECT_GT(passed("moebench-1", {{"backend", backend}, {"ranks", "4"}, {"nodes", "2"}}), 0);
}

TEST_F(Slurm, TheScalingScriptReportsEachNodeCount) {
  const Outcome outcome = submit("-N3 --ntasks-per-node=1", "moe_scaling.sbatch",
                                 "--hidden 64 --samples 1 --backend mpi", {"--nodes", "3"});
  ASSERT_EQ(outcome.status, 0) << outcome.err << outcome.out;
  for (const char* nodes : {"1", "2", "3"})
    EXPECT_EQ(passed("moebench-1/all", {{"op", "roundtrip"}, {"nodes", nodes}}), 1) << nodes;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("# MoE by rank count"), HasSubstr("| mpi | 3 | 3 |")));
}

TEST_F(Slurm, TheAcceptanceScriptGivesHealthsVerdict) {
  const auto accept = [&](const std::string& run, const std::string& rate) {
    return submit("--ntasks-per-node=1 --export=ALL,OUT=" + run, "node_acceptance.sbatch",
                  "--sizes 64K --duration 0.1 --backend mpi --expect " + rate);
  };
  const Outcome good = accept("good", "0.000001GB/s");
  EXPECT_EQ(good.status, 0) << good.err << good.out;
  EXPECT_THAT(good.out, HasSubstr("\nACCEPTED: node[1-2]"));
  const Outcome bad = accept("bad", "100000GB/s");
  EXPECT_EQ(bad.status, 1) << bad.err << bad.out;
  EXPECT_THAT(bad.out, HasSubstr("NOT ACCEPTED: node[1-2]"));
  EXPECT_FALSE(read_csv(scratch.path("bad/health/findings.csv")).empty());
}

}  // namespace
}  // namespace moebench::test
