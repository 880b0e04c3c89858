#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench::test {
namespace {

/// Ranks may outnumber the free cores.
Words patient() { return {"OMPI_MCA_mpi_yield_when_idle=1"}; }

Words listed() { return split(trim(run_moebench({"kernel", "--list"}).out), '\n'); }

/// Expects the protocol's line, once, and nothing else.
std::string checksum_in(const Outcome& outcome, const std::string& name) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex("\\| " + name + " [0-9]+\\.[0-9]+ [0-9]+\n"));
  return parse_kernel_line(outcome.out).value_or(KernelLine()).checksum;
}

std::string checksum(int ranks, const std::string& name, const Words& more = {}) {
  return checksum_in(launch_moebench(ranks, Words{"kernel", name} + more, patient()), name);
}

TEST(Kernel, ListsADozenOnceWithOrWithoutALauncher) {
  EXPECT_EQ(listed().size(), 12);
  EXPECT_EQ(launch_moebench(2, {"kernel", "--list"}).out, join(listed(), "\n") + '\n');
}

TEST(Kernel, EachHasAChecksumOfItsOwnThatTheHostBackEndsShare) {
  std::set<std::string> seen;
  for (const std::string& name : listed()) {
    const std::string sum = checksum(2, name);
    EXPECT_EQ(checksum(2, name, {"--backend", "shm"}), sum) << name;
    seen.insert(sum);
  }
  EXPECT_EQ(seen.size(), 12);
}

TEST(Kernel, TheChecksumFollowsTheDataAndNotTheWarmUp) {
  const std::string usual = checksum(3, "p2p_latency");
  EXPECT_NE(checksum(3, "p2p_latency", {"--seed", "2"}), usual);
  const Outcome warm = launch_moebench(3, {"kernel", "p2p_latency", "--backend", "shm"},
                                       patient() + Words{"BENCH_WARM_MS=50"});
  EXPECT_EQ(checksum_in(warm, "p2p_latency"), usual);
}

TEST(Kernel, RunsAlone) {
  for (const char* name : {"moe_dispatch_fp8", "p2p_latency"})
    EXPECT_NE(checksum_in(run_moebench({"kernel", name}), name), "");
}

TEST(Kernel, TheSimulatedGpusGiveTheHostsChecksums) {
#ifdef MOEBENCH_SIM_PROGRAM
  const std::vector<std::pair<const char*, const char*>> samples{{"moe_dispatch_fp8", "ipc"},
                                                                 {"allreduce_1k", "nccl"},
                                                                 {"alltoall_64k", "cuda-mpi"},
                                                                 {"p2p_ring_4m", "ipc"}};
  for (const auto& [name, backend] : samples) {
    const Outcome outcome =
        run_program(launcher(2) + Words{"env"} + patient() +
                    Words{MOEBENCH_SIM_PROGRAM, "kernel", name, "--backend", backend});
    EXPECT_EQ(checksum_in(outcome, name), checksum(2, name)) << name;
    EXPECT_THAT(outcome.err, HasSubstr(simulated_mark));
  }
#else
  GTEST_SKIP() << "the simulator needs CUDA's headers";
#endif
}

TEST(Kernel, AWrongBitInALateCallGivesNoLine) {
  // A call is a batch of 256, so this is in the fourth.
  const Outcome outcome = launch_moebench(
      2, {"kernel", "allreduce_1k"},
      patient() + Words{"LD_PRELOAD=" FLIP_BIT_LIBRARY, "FLIP=Allreduce 1 9999 800 8",
                        "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("wrong data: call 3, rank 1"), HasSubstr("element 2")));
}

TEST(Kernel, RefusesWhatItCannotRun) {
  for (const Words& words : {Words{"kernel"}, Words{"kernel", "fft"},
                             Words{"kernel", "allreduce_1k", "--backend", "mpi,shm"}}) {
    const Outcome outcome = run_moebench(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(words.size() < 3 ? "allreduce_1k" : "one back end"));
  }
}

TEST(Kernel, TwoBackEndsAreOneCommandApart) {
  const std::string command =
      fmt::format("{} '{}' kernel --backend ", join(launcher(2), " "), moebench_path());
  const Outcome outcome =
      run_moebench({"ab", "--base", command + "mpi", "--candidate", command + "shm", "--base-env",
                    patient()[0], "--rounds", "1", "--steady-ms", "20", "alltoall_64k"});
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(" yes |"), Not(HasSubstr("nan"))));
}

}  // namespace
}  // namespace moebench::test
