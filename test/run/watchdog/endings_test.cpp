#include <fmt/core.h>

#include <csignal>

#include "record/rank_file.hpp"
#include "troubled_run.hpp"

namespace moebench::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsEmpty;

/// Exit status 3 with one message, which has the phrases.
void expect_ending(const Outcome& outcome, const Words& phrases) {
  EXPECT_EQ(outcome.status, 3) << outcome.err;
  ASSERT_EQ(messages(outcome).size(), 1U) << outcome.err;
  for (const std::string& phrase : phrases)
    EXPECT_THAT(messages(outcome)[0], ContainsRegex(phrase));
}

/// The sweep was cut off in its third size, and nobody has run `report`.
void expect_half_done(const TroubledRun& run) {
  EXPECT_EQ(run.cases("ok").size(), 4U);
  EXPECT_EQ(run.cases("incomplete").size(), 4U);
  EXPECT_THAT(run.scratch.read("run/summary.md"), HasSubstr("ended early"));
}

TEST(Watchdog, NamesAStoppedRankTheCaseAndThePhase) {
  for (const int rank : {0, 2}) {
    const TroubledRun run(3);
    const Outcome outcome = run.hang(fmt::format("{} allreduce 4 stop", rank));
    expect_ending(outcome, {"case 'coll allreduce on mpi, .* 1048576 B", "phase 'timed operation'",
                            fmt::format(": rank {} on [^ ]+ did not arrive .stopped", rank)});
    expect_half_done(run);
    EXPECT_THAT(outcome.out, HasSubstr("INCOMPLETE"));
    EXPECT_THAT(run.files(), ElementsAre("rank00000.h5", "rank00001.h5", "rank00002.h5"));
  }
}

TEST(Watchdog, NamesARankThatIsBlockedOrLoops) {
  const TroubledRun run;
  expect_ending(run.hang("1 allreduce 4 nap 1e9"), {": rank 1 on [^ ]+ did not arrive .blocked"});
  expect_half_done(run);
  expect_ending(run.hang("1 entry 4 burn 1e9"),
                {"phase 'writing the journal': rank 1 on [^ ]+ did not arrive"});
  expect_half_done(run);
}

TEST(Watchdog, EndsASingleStoppedRank) {
  expect_ending(TroubledRun(1).hang("0 entry 4 stop"), {"rank 0 on [^ ]+ did not arrive .stopped"});
}

TEST(Watchdog, NamesARankWhoseWatchdogIsStoppedToo) {
  for (const int rank : {1, 0}) {
    const TroubledRun run;
    expect_ending(
        run.hang(fmt::format("{0} allreduce 4 freeze;{0} allreduce 4 stop", rank)),
        {"coll allreduce on mpi", fmt::format(": rank {} (on [^ ]+ )?did not arrive", rank)});
    EXPECT_EQ(run.cases("ok").size(), 4U);
  }
}

TEST(Watchdog, CoversStartUp) {
  const TroubledRun run(3);
  expect_ending(run.hang("1 init 0 stop"), {"'MPI_Init': rank 1 on [^ ]+ did not arrive .stopped"});
  expect_ending(run.hang("0 load 0 nap 1e9"),
                {"'MPI_Init': rank 0 on [^ ]+ did not arrive .moebench has not started"});
}

TEST(Watchdog, CoversTheReportAndShutdown) {
  const TroubledRun run;
  expect_ending(run.hang("0 table 0 nap 1e9"), {"'writing the tables': rank 0 on"});
  EXPECT_EQ(run.cases("ok").size(), 8U);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(run.path()))
    EXPECT_NE(entry.path().extension(), ".partial");
  expect_ending(run.hang("1 finalize 0 stop"), {"'MPI_Finalize': rank 1 on"});
  expect_ending(run.hang("0 exit 0 nap 1e9"), {"'MPI_Finalize': rank 0 on"});
}

/// A machine so busy that it stalls the job for the short limit gets a second try.
Outcome expect_no_alarm(const TroubledRun& run,
                        const std::function<std::string(double ms)>& mishap) {
  Outcome outcome;
  for (const int timeout : {1, 8}) {
    run.clear();
    outcome = run.launch(mishap(1e3 * timeout), fmt::format("--timeout {}", timeout));
    if (outcome.status == 0) break;
  }
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

TEST(Watchdog, LeavesALongCaseAloneWhileRank0SitsItOut) {
  const TroubledRun run(3, "p2p --backend mpi --sizes 256K --patterns single --samples 14");
  expect_no_alarm(run, [](double ms) { return fmt::format("2 irecv -1 nap {}", ms / 10); });
  const Row slow = only(run.cases("ok"), {{"op", "copy"}, {"src", "1"}, {"dst", "2"}});
  EXPECT_GE(number(slow, "min_us"), 1e5) << "the case did not outlast the limit";
}

TEST(Watchdog, LeavesALongReportAlone) {
  const auto slow_table = [](double ms) { return fmt::format("0 table 0 burn {}", 2 * ms); };
  EXPECT_THAT(expect_no_alarm(TroubledRun(), slow_table).err, HasSubstr("(mishap)"));
}

TEST(Watchdog, ARunGoesOnWithoutIt) {
  const TroubledRun run;
  const Outcome outcome = run.launch("0 allreduce 2 orphan");
  EXPECT_THAT(outcome.err, HasSubstr("(mishap)"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(run.cases("ok").size(), 8U);
}

TEST(Watchdog, JoinsAfterAFailedAttempt) {
  // Only over the connection does rank 0 learn of another rank's signal.
  const TroubledRun run;
  expect_ending(run.launch("1 load 0 unplug;1 allreduce 2 wait;1 allreduce 2 nap 1500;"
                           "1 allreduce 4 term"),
                {"SIGTERM reached rank 1"});
  expect_half_done(run);
}

TEST(Signals, ToAnyOneRankEndTheRunWithTables) {
  for (const auto& [mishap, phrase] : {std::pair{"0 allreduce 4 int", "SIGINT reached rank 0"},
                                       {"2 allreduce 4 term", "SIGTERM reached rank 2"}}) {
    const TroubledRun run(3);
    const Outcome outcome = run.launch(mishap);
    expect_ending(outcome, {phrase, "coll allreduce on mpi", "--resume"});
    EXPECT_THAT(outcome.out, HasSubstr("INCOMPLETE"));
    expect_half_done(run);
    EXPECT_EQ(read_rank_file(run.path("raw/rank00000.h5")).environment["ended_by"], "signal");
  }
}

TEST(Signals, ToTheLauncherLeaveTablesEvenIfItKillsAtOnce) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const TroubledRun run;
    EXPECT_NE(
        run.launch(fmt::format("1 allreduce 4 launcher {};1 allreduce 4 nap 1e9", signal)).status,
        0);
    expect_half_done(run);
  }
}

TEST(Signals, DuringStartUpGiveStatus3) {
  expect_ending(TroubledRun(1).launch("0 init 0 term"), {"SIGTERM.*MPI_Init"});
}

TEST(Signals, AfterAFailedVerdictAddNoSecondMessage) {
  const TroubledRun run(2, "coll --op nothing");
  for (const char* mishap : {"0 exit 0 term", "1 exit 0 term", "1 exit 0 nap 1e9"}) {
    const Outcome outcome = run.launch(mishap);
    EXPECT_EQ(outcome.status, 2) << mishap;
    EXPECT_THAT(messages(outcome), ElementsAre(HasSubstr("'nothing'"))) << mishap;
  }
}

TEST(SharedMemory, NoFileIsLeft) {
  const Words own = with_tmpfs("/dev/shm", "512m");
  if (own.empty()) GTEST_SKIP() << "mounting a private /dev/shm needs root";
  // It lists the folder once the last watchdog has gone.
  const Words then_list{"sh", "-c", R"sh("$@" >&2; for i in $(seq 100); do
    [ -z "$(ls -A /dev/shm)" ] && break; sleep 0.1; done; ls -A /dev/shm)sh",
                        "sh"};
  for (const char* mishap : {"0 segment 2 kill", "0 segment 2 term", "1 allreduce 4 kill",
                             "1 allreduce 4 launcher 9;1 allreduce 4 nap 1e9"}) {
    const TroubledRun run;
    const Outcome outcome = run_to_the_end(own + then_list + run.words(mishap));
    EXPECT_FALSE(run.cases("incomplete").empty()) << mishap << " did not end the run";
    EXPECT_THAT(outcome.out, IsEmpty()) << mishap;
  }
  const TroubledRun alone;
  const Words barrier{moebench_path(), "coll", "--op", "barrier", "--out", alone.path()};
  EXPECT_THAT(run_to_the_end(own + then_list + barrier).out, IsEmpty());
  EXPECT_FALSE(alone.cases("ok").empty());
}

/// Runs on the small disk, and leaves a copy of the run in its place.
Outcome run_out_of_space(const TroubledRun& run, const Words& small_disk,
                         const std::string& mishap) {
  const Words script{"sh", "-c", R"sh(folder=$0 copy=$1; shift
    "$@"; status=$?; rm "$folder/filler"; cp -r "$folder" "$copy"; exit $status)sh",
                     run.path(), run.scratch.path("copy")};
  Outcome outcome = run_to_the_end(small_disk + script + run.words(mishap));
  std::filesystem::rename(run.scratch.path("copy"), run.path());
  return outcome;
}

TEST(FullDisk, IsNamedAndTheRestIsReportedAndResumed) {
  // In the middle of the run, and after its last case.
  for (const auto& [entries, file] : {std::pair{2, "journal"}, {6, "h5"}}) {
    const TroubledRun run(
        1, "coll --op allreduce --sizes 256K,272K,288K,304K,320K,336K --backend mpi --samples 90");
    const Words small_disk = with_tmpfs(run.path(), "4m");
    if (small_disk.empty()) GTEST_SKIP() << "mounting a small file system needs root";
    const Outcome outcome =
        run_out_of_space(run, small_disk, fmt::format("0 entry {} fill", entries));
    expect_ending(outcome, {fmt::format("rank00000.{}: No space left on device", file)});
    EXPECT_THAT(outcome.out, HasSubstr("allreduce"));
    run.report();
    const Rows before = run.cases("ok");
    EXPECT_GE(before.size(), static_cast<std::size_t>(entries));
    EXPECT_EQ(run.resume().status, 0);
    EXPECT_TRUE(kept(before, run.cases("ok")));
  }
}

}  // namespace
}  // namespace moebench::test
