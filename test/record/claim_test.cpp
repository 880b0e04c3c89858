#include "record/claim.hpp"

#include <future>

#include "record/rank_file.hpp"
#include "record/run.hpp"
#include "record/run_directory.hpp"
#include "support/messages.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

/// Starts both at once, and returns which of them succeeded. The other must be refused.
int race(const Words& first, const Words& second) {
  auto other = std::async(std::launch::async, run_program, second);
  const std::array outcomes{run_program(first), other.get()};
  const int winner = outcomes[0].status == 0 ? 0 : 1;
  EXPECT_EQ(outcomes[winner].status, 0) << outcomes[winner].err;
  EXPECT_EQ(outcomes[1 - winner].status, 2) << outcomes[1 - winner].err;
  return winner;
}

TEST(Claim, OfTwoImportsExactlyOneGetsTheFolder) {
  const Scratch scratch;
  const auto command = [&](int us) {
    const std::string log = scratch.write(
        fmt::format("{}.txt", us),
        fmt::format("# OSU MPI Latency Test v5.7\n# Size          Latency (us)\n1  {}.00\n", us));
    return Words{moebench_path(), "import", log, "--out", scratch.path("run")};
  };
  for (int attempt = 0; attempt < 20; ++attempt) {
    fs::remove_all(scratch.path("run"));
    const int winner = race(command(1), command(2));
    EXPECT_EQ(load_run(scratch.path("run")).cases.at(0).median_us(), 1 + winner);
    EXPECT_FALSE(fs::exists(scratch.path("run/raw/rank00000.journal")));
  }
}

TEST(Claim, OfTwoJobsExactlyOneGetsTheFolder) {
  for (const Words& more : {Words{}, Words{"--resume"}}) {
    const Scratch scratch;
    const auto command = [&](const std::string& size) {
      return launcher(2) +
             Words{moebench_path(), "coll", "--out", scratch.path(), "--sizes", size} +
             split("--op allreduce --backend mpi --samples 2", ' ') + more;
    };
    const int winner = race(command("256K"), command("512K"));
    const moebench::Run run = load_run(scratch.path());
    EXPECT_THAT(run.problems, testing::IsEmpty());
    EXPECT_EQ(run.cases.at(0).key.size_bytes, (256U * 1024) << winner);
  }
}

TEST(Claim, ALateComerIsRefusedAndLeavesNothing) {
  const Scratch scratch;
  const auto expect_taken = [&] {
    EXPECT_THAT(refusal([&] { const RunClaim late(scratch.path()); }), HasSubstr("holds a run"));
    EXPECT_THAT(refusal([&] { start_rank(scratch.path(), {}); }), HasSubstr("holds a run"));
  };
  // One that gives up before it writes leaves the folder free.
  for (const bool writes : {false, true}) {
    const RunClaim claim(scratch.path());
    expect_taken();
    if (writes) write_rank_file(rank_path(scratch.path(), 0, ".h5"), {});
  }
  expect_taken();
  EXPECT_FALSE(fs::exists(rank_path(scratch.path(), 0, ".journal")));
}

TEST(Claim, ToolsReplaceTheirFilesOnlyOneAtATime) {
  const Scratch scratch;
  const std::string run = source_path("test/record/data/release-0.1/suite");
  const std::string program = "sh -c 'echo \"| k 1.0 7\"'";
  for (const Words& command : {Words{"plan"}, Words{"compare", run, run},
                               Words{"ab", "--base", program, "--candidate", program, "k"}}) {
    const std::string folder = scratch.path(command[0]);
    const Words words = command + Words{"--out", folder};
    {
      const OutputLock lock(folder, command[0]);
      expect_refusal(run_moebench(words), {"still running", folder});
    }
    EXPECT_FALSE(fs::exists(folder));
    // What a killed one leaves.
    const std::string stale = scratch.write(fmt::format("{0}/.{0}.lock", command[0]), "");
    for (int again = 0; again < 2; ++again) EXPECT_EQ(run_moebench(words).status, 0) << command[0];
    EXPECT_FALSE(fs::exists(stale));
  }
}

}  // namespace
}  // namespace moebench::test
