#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/units.hpp"
#include "record/rank_file.hpp"
#include "support/messages.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

class Preflight : public testing::Test {
 protected:
  Words tiny(const std::string& program = moebench_path()) const {
    return Words{program} +
           split("coll --op allreduce --sizes 256K --samples 1 --backend mpi", ' ') +
           Words{"--out", scratch.path("run")};
  }

  /// One job, whose last rank has a command of its own.
  static Outcome launch(int others, const Words& command, const Words& last_command) {
    Words last = launcher(1);
    last.front() = ":";
    return run_program(launcher(others) + command + last + last_command);
  }

  Texts environment_of(int rank) const {
    return read_rank_file(scratch.path(fmt::format("run/raw/rank{:05}.h5", rank))).environment;
  }

  Scratch scratch;
};

TEST_F(Preflight, RanksWithOtherOptionsStopBeforeAnythingIsWritten) {
  expect_refusal(launch(2, tiny(), tiny() + Words{"--seed", "7", "--in-place"}),
                 {"--seed is not set on ranks 0-1 but '7' on rank 2",
                  "--in-place is not set on ranks 0-1 but set on rank 2"});
  EXPECT_FALSE(fs::exists(scratch.path("run")));
}

TEST_F(Preflight, RanksWithOtherKernelsStop) {
  expect_refusal(launch(1, {moebench_path(), "kernel", "allreduce_1k"},
                        {moebench_path(), "kernel", "alltoall_64k"}),
                 {"'allreduce_1k' on rank 0 but 'alltoall_64k' on rank 1"});
}

TEST_F(Preflight, RanksWithOtherCommandsStop) {
  for (const char* other : {"async", "topo", "--help"}) {
    expect_refusal(launch(1, tiny(), {moebench_path(), other}),
                   {fmt::format("'coll' on rank 0 but '{}' on rank 1", other)});
  }
}

TEST_F(Preflight, OneRanksBadUsageStopsAll) {
  expect_refusal(launch(1, tiny(), tiny() + Words{"--typo"}), {"on rank 1", "--typo"});
  expect_refusal(launch(1, tiny() + Words{"--typo"}, tiny()), {"on rank 0", "--typo"});
  expect_refusal(launch(1, tiny(), tiny() + Words{"--timeout", "soon"}), {"'soon' on rank 1"});
}

TEST_F(Preflight, ACopyOfTheProgramIsTheSameBuildUntilItsIdChanges) {
  std::string program = read_bytes(moebench_path(), gib);
  const std::string copy = scratch.write("copy", program);
  fs::permissions(copy, fs::perms::owner_all);
  const Outcome same = launch(1, tiny() + split("--seed 2 --warmup 1", ' '),
                              tiny(copy) + split("--warmup=1 --seed 2", ' '));
  ASSERT_EQ(same.status, 0) << same.err;

  const std::string id = environment_of(1).at("build_id");
  // The linker's id follows its note's type and owner.
  const std::string label("\3\0\0\0GNU\0", 8);
  const std::size_t at = program.find(label);
  ASSERT_NE(at, std::string::npos) << "the program has no build id";
  ++program[at + label.size()];
  const std::string other = scratch.write("other", program);
  fs::permissions(other, fs::perms::owner_all);
  expect_refusal(launch(1, tiny(), tiny(other)), {"different builds", id, "on rank 1"});
}

TEST_F(Preflight, AForeignLaunchersTasksDoNotRunAlone) {
  const auto task = [&](const std::string& number) {
    return run_program(Words{"env", "PMI_SIZE=4", "PMI_RANK=" + number} + tiny());
  };
  expect_refusal(task("0"), {"mpiexec started 4 tasks, but MPI's world has 1 rank"});
  const Outcome later = task("3");
  EXPECT_EQ(later.status, 2);
  EXPECT_THAT(messages(later.err), ElementsAre());
}

TEST_F(Preflight, OneTasksScriptCanCallASerialCommand) {
  const Outcome outcome =
      launch(1, {"sh", "-c", "\"$0\" --version; true", moebench_path()}, {"true"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("moebench "));
}

TEST_F(Preflight, WarningsComeBeforeMeasuringAndStayInTheRun) {
  const Words one_core{"taskset", "-c", std::to_string(sched_getcpu()), "env",
                       "OMPI_MCA_mpi_yield_when_idle=1"};
  const Outcome outcome = launch(1, one_core + tiny(),
                                 one_core + Words{"env", "NCCL_ALGO=Tree", "NCCL_KEY=x"} + tiny());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const char* variable = "is not set on rank 0";
  const char* cores = "rank 0 is one of 2 ranks on 1 core";
  EXPECT_THAT(messages(outcome.err), ElementsAre(HasSubstr(variable), HasSubstr(cores)));
  EXPECT_THAT(outcome.err, testing::ContainsRegex(std::string(cores) + ".*coll allreduce"));
  EXPECT_THAT(scratch.read("run/summary.md"), AllOf(HasSubstr(variable), HasSubstr(cores)));
  EXPECT_THAT(environment_of(1).at("warning.NCCL_ALGO"), HasSubstr("'Tree' on rank 1"));
}

TEST_F(Preflight, ARankWhoseMemoryIsBoundElsewhereIsNamed) {
  // The real node 0 and CPU 1, which the made-up machine puts in different packages.
  const unsigned long first_node = 1;
  if (run_program({"taskset", "-c", "1", "true"}).status != 0 ||
      syscall(SYS_set_mempolicy, MPOL_BIND, &first_node, 2) != 0) {
    GTEST_SKIP() << "CPU 1 or NUMA node 0 cannot be chosen here";
  }
  const Outcome outcome =
      run_program(Words{"taskset", "-c", "1", "env", "HWLOC_THISSYSTEM=1",
                        "HWLOC_SYNTHETIC=package:2 [numa(memory=1073741824)] core:1 pu:1"} +
                  tiny());
  syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(messages(outcome.err),
              ElementsAre(HasSubstr("rank 0 runs on CPUs 1, with memory on NUMA node 0")));
}

}  // namespace
}  // namespace moebench::test
