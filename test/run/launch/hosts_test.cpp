#include "record/rank_file.hpp"
#include "support/messages.hpp"

namespace moebench::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsEmpty;

/// Jobs on the real CPUs 0 and 1, which a made-up topology puts in different NUMA nodes.
class Hosts : public testing::Test {
 protected:
  void SetUp() override {
    if (run_program({"taskset", "-c", "0,1", "nproc"}).out != "2\n")
      GTEST_SKIP() << "CPUs 0 and 1 cannot be chosen here";
  }

  static bool can_unshare() { return run_program({"unshare", "-mu", "true"}).status == 0; }

  Words job(const std::string& options = "") const {
    return Words{"env", "LD_PRELOAD=" REPORT_CPUS_LIBRARY,
                 "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0", moebench_path()} +
           split("coll --op allreduce --sizes 1M --samples 1 --backend mpi,shm" + options, ' ') +
           Words{"--out", scratch.path("run")};
  }
  /// A launcher that leaves the ranks unbound.
  static Words unbound(int ranks) {
    return Words{"taskset",
                 "-c",
                 "0,1",
                 "env",
                 "OMPI_MCA_hwloc_base_binding_policy=none",
                 "PRTE_MCA_hwloc_default_binding_policy=none",
                 "OMPI_MCA_mpi_yield_when_idle=1",
                 "I_MPI_PIN=0"} +
           launcher(ranks) + Words{"env", "HWLOC_SYNTHETIC=node:2 core:1 pu:1"};
  }
  /// Gives each rank a host name of its own, as a container does.
  static Words renamed() {
    return {"unshare", "--uts", "sh", "-c", "echo box$$ >/proc/sys/kernel/hostname && exec \"$@\"",
            "sh"};
  }

  std::string setting(int rank, const char* name) const {
    return read_rank_file(scratch.path(fmt::format("run/raw/rank{:05}.h5", rank))).setting(name);
  }

  Scratch scratch;
};

TEST_F(Hosts, RanksArePinnedBeforeMpiStarts) {
  const Outcome outcome = run_program(unbound(2) + job());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("(init on 0)"), HasSubstr("(init on 1)")));
  EXPECT_THAT(messages(outcome.err), IsEmpty());
  EXPECT_THAT(outcome.out, HasSubstr("2 ranks on 1 host.\n"));
  EXPECT_EQ(setting(1, "cpus"), "1");
  EXPECT_EQ(setting(1, "launcher_binding_kept"), "0");
}

TEST_F(Hosts, ShmNeedsNoWindowOfMpisAndNoRoomInDevShm) {
  if (!can_unshare()) GTEST_SKIP() << "mounting a private /dev/shm needs root";
  const Outcome outcome = run_program(
      Words{"unshare", "--mount", "sh", "-c",
            "mount -t tmpfs -o size=32m tmpfs /dev/shm && exec \"$@\"", "sh"} +
      unbound(2) + Words{"OMPI_MCA_osc=^sm", "MPIR_CVAR_NOLOCAL=1"} + job(" --sizes 32M"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("OK: 4 cases passed.* 2 ranks on 1 host\\.\n"));
}

TEST_F(Hosts, ContainersDivideTheirMachinesCores) {
  if (!can_unshare()) GTEST_SKIP() << "changing a host name needs root";
  const Outcome outcome = run_program(unbound(2) + renamed() + job());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("2 ranks on 2 hosts.\n"));
  EXPECT_EQ(setting(0, "cpus") + " " + setting(1, "cpus"), "0 1");
}

TEST_F(Hosts, ContainersOnOneCoreAreInTheVerdict) {
  if (!can_unshare()) GTEST_SKIP() << "changing a host name needs root";
  const Outcome outcome = run_program(unbound(2) + Words{"taskset", "-c", "1"} + renamed() + job());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("2 ranks on 2 hosts. Cores were shared"),
                                 HasSubstr("rank 0 is one of 2 ranks on 1 core")));
}

TEST_F(Hosts, ThreadsGetCoresAndAreRecorded) {
  const Outcome outcome = run_program(unbound(1) + job(" --threads 2"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("(init on 0 1)"), HasSubstr("(finalize on 0)")));
  EXPECT_EQ(setting(0, "threads"), "2");
  EXPECT_EQ(setting(0, "cpus"), "0-1");
  expect_refusal(run_program(unbound(1) + job(" --resume")), {"--threads 2", "the same command"});
}

TEST_F(Hosts, TooManyThreadsAreRefusedOrInTheVerdict) {
  expect_refusal(run_program(unbound(2) + job(" --threads 2")), {"needs 4 cores", "--bind none"});
  const Outcome outcome = run_program(unbound(2) + job(" --threads 2 --bind none"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("1 host. Cores were shared"),
                                 HasSubstr("one of 2 ranks with 2 threads on 2 cores")));
}

}  // namespace
}  // namespace moebench::test
