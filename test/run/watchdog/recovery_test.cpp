#include <fmt/core.h>

#include <cstdlib>
#include <future>
#include <random>

#include "record/hdf5_tables.hpp"
#include "record/keys.hpp"
#include "record/rank_file.hpp"
#include "record/recovery.hpp"
#include "record/run_directory.hpp"
#include "troubled_run.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

void expect_refused(const Outcome& outcome, const std::string& phrase) {
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  EXPECT_THAT(messages(outcome), ElementsAre(HasSubstr(phrase)));
}

/// Resumes, and expects `total` cases with those finished before unchanged.
void expect_finished_by_resume(const TroubledRun& run, std::size_t total = 0) {
  const Rows before = run.cases("ok");
  const std::size_t missing = run.cases("incomplete").size();
  const Outcome outcome = run.resume();
  ASSERT_EQ(outcome.status, 0) << outcome.err << outcome.out;
  EXPECT_EQ(run.cases("ok").size(), total > 0 ? total : before.size() + missing);
  EXPECT_TRUE(kept(before, run.cases("ok")));
  EXPECT_TRUE(missing == 0 || outcome.out.find("ended early") == std::string::npos) << outcome.out;
}

/// How many cases every rank is known to have written, by the count that mishap.cpp keeps.
std::size_t witnessed(const TroubledRun& run, int ranks) {
  std::size_t entries = SIZE_MAX;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::string log = run.scratch.path(fmt::format("log{}", rank));
    entries = std::min<std::size_t>(entries, fs::exists(log) ? fs::file_size(log) : 0);
  }
  return entries > 0 ? entries - 1 : 0;
}

// MOEBENCH_KILLS=100 makes it a longer test.
TEST(Kill, AtRandomLosesNoFinishedCase) {
  const char* wanted = std::getenv("MOEBENCH_KILLS");
  const int kills = wanted != nullptr ? std::stoi(wanted) : 4;
  constexpr int ranks = 2;
  constexpr std::size_t total = 8;
  std::mt19937 random(std::random_device{}());
  std::map<std::string, int> tally;
  for (int kill = 0; kill < kills;) {
    const TroubledRun run(ranks);
    // Some time after loading, or after a journal entry. Every other run has no watchdogs either.
    const std::string mishap =
        fmt::format("{} {} kill {}{}", random() % ranks,
                    random() % 8 == 0 ? "load 0" : fmt::format("entry {}", random() % (total + 1)),
                    std::exp(std::uniform_real_distribution(-3.0, 5.0)(random)),
                    kill % 2 == 0 ? ";-1 init 0 orphan" : "");
    SCOPED_TRACE(mishap);
    // Open MPI 4.1's mpirun can deadlock in its own shutdown if a rank dies while connecting to it.
    if (run_to_the_end(Words{"timeout", "--signal=KILL", "60"} + run.words(mishap)).status == 0)
      continue;
    ++kill;
    const std::size_t least = witnessed(run, ranks);
    const Outcome report = run.report();
    if (report.status == 2) {
      // No rank had written its plan.
      EXPECT_FALSE(fs::exists(run.scratch.path("log0")) || fs::exists(run.scratch.path("log1")));
      ++tally["before any plan"];
      continue;
    }
    const std::size_t found = run.cases("ok").size();
    EXPECT_GE(found, least);
    EXPECT_LE(found, least + 1);
    EXPECT_EQ(found + run.cases("incomplete").size(), total);
    EXPECT_EQ(report.status, found == total ? 0 : 3);
    ++tally[fmt::format("with {} cases finished", found)];
    expect_finished_by_resume(run, total);
    EXPECT_THAT(run.files(), ElementsAre("rank00000.h5", "rank00001.h5"));
  }
  for (const auto& [when, count] : tally) fmt::print("{} kills {}\n", count, when);
}

TEST(Resume, SurvivesFurtherKillsAndThenDoesNothing) {
  const TroubledRun run;
  // Rank 1 has one back end's case of the second size, and rank 0 has both.
  run.hang("1 entry 3 stop");
  Rows before = run.cases("ok");
  EXPECT_EQ(before.size(), 3U);
  // While the new journal has no name yet, and then after one more case.
  for (const auto& [mishap, count] : {std::pair{"0 entry 0 kill;-1 init 0 orphan", 3U},
                                      {"1 allreduce 2 kill;-1 init 0 orphan", 4U}}) {
    EXPECT_NE(run.resume(mishap).status, 0);
    EXPECT_EQ(run.report().status, 3);
    EXPECT_TRUE(kept(before, run.cases("ok")));
    before = run.cases("ok");
    EXPECT_EQ(before.size(), count);
  }
  expect_finished_by_resume(run, 8);

  const std::string file = run.scratch.read("run/raw/rank00001.h5");
  const Outcome again = run.launch("", "--resume --timeout 99 --seed 1");
  EXPECT_EQ(again.status, 0);
  EXPECT_THAT(messages(again), ElementsAre(HasSubstr("nothing to measure")));
  EXPECT_EQ(run.scratch.read("run/raw/rank00001.h5"), file);
}

TEST(Resume, KeepsTheTeamsThatFinished) {
  const TroubledRun run(
      4, "coll --op allreduce --sizes 256K,512K --backend mpi,shm --samples 2 --split 2");
  // The other group records both back ends.
  run.hang("3 entry 1 stop");
  EXPECT_GT(where(run.cases("ok"), {{"group", "0"}}).size(),
            where(run.cases("ok"), {{"group", "1"}}).size());
  expect_finished_by_resume(run, 8);
}

TEST(Resume, FinishesASuiteAndAHealthCheck) {
  // Each ends within its second experiment, when both ranks have finished the first.
  for (const auto& [command, mishap] :
       {std::pair{"suite --samples 1 --warmup 0 --backend shm", "1 entry 4 term"},
        {"health --samples 1", "1 entry 3 term"}}) {
    const TroubledRun run(2, command);
    EXPECT_EQ(run.launch(mishap).status, 3);
    const Rows before = run.cases("ok");
    EXPECT_FALSE(before.empty()) << command;
    EXPECT_FALSE(run.cases("incomplete").empty());
    // A single sample on a busy machine may well be a finding.
    EXPECT_LE(run.resume().status, std::string_view(command).starts_with("health") ? 1 : 0);
    EXPECT_TRUE(run.cases("incomplete").empty());
    EXPECT_THAT(messages(run.resume()), ElementsAre(HasSubstr("nothing to measure")));
    EXPECT_TRUE(kept(before, run.cases("ok")));
  }
}

TEST(Resume, KeepsWrongDataThatOnlyOneRankRecorded) {
  const TroubledRun run;
  run.launch("1 allreduce 4 term");
  RankRecord record = read_rank_file(run.path("raw/rank00001.h5"));
  record.cases.at(4).status = Status::wrong;
  record.cases.at(4).series[keys::time_us].values = {1, 1};
  write_rank_file(run.path("raw/rank00001.h5"), record);
  EXPECT_EQ(run.resume().status, 1);
  EXPECT_EQ(run.cases("wrong").size(), 1U);
  EXPECT_EQ(run.cases("ok").size(), 7U);
}

TEST(Resume, RefusesWhatIsNotTheSameRunAndLosesNothing) {
  const TroubledRun run;
  const Words out{"--out", run.path(), "--resume"};
  expect_refused(launch_moebench(2, {"coll", "--resume"}), "--out");
  expect_refused(run.resume(), "there is no run");
  run.scratch.write("run/summary.csv", "another report's");
  expect_refused(run.resume(), "no rank files");
  run.clear();
  run.launch("1 allreduce 4 term");
  const std::string file = run.scratch.read("run/raw/rank00001.h5");
  expect_refused(run.launch("", "--resume --seed 2"), "--seed 2");
  expect_refused(launch_moebench(3, split(sweep, ' ') + out), "started on 2 ranks, not 3");

  const auto refused_with = [&](const std::function<void(RankRecord&)>& change,
                                const char* phrase) {
    RankRecord record = read_rank_file(run.scratch.write("copy.h5", file));
    change(record);
    write_rank_file(run.path("raw/rank00001.h5"), record);
    expect_refused(run.resume(), phrase);
  };
  refused_with([](RankRecord& record) { record.environment["run_id"] = "x"; }, "different runs");
  refused_with([](RankRecord& record) { record.cases[0].key.nodes = 2; }, "same nodes");
  run.scratch.write("run/raw/rank00001.h5", file.substr(0, 3000));
  expect_refused(run.resume(), "rank00001.h5 is truncated");
  run.scratch.write("run/raw/rank00001.h5", file);
  {
    const Journal live(run.path("raw/rank00001.journal"), {});
    expect_refused(run.resume(), "still running");
  }
  expect_finished_by_resume(run, 8);
}

TEST(Resume, ConvertsTheJournalsOfARunThatWasKilledAfterItsLastCase) {
  const TroubledRun run;
  ASSERT_EQ(run.launch().status, 0);
  const RankRecord record = read_rank_file(run.path("raw/rank00001.h5"));
  restart_rank(run.path(), record);
  EXPECT_THAT(messages(run.resume()), ElementsAre(HasSubstr("nothing to measure")));
  EXPECT_THAT(run.files(), ElementsAre("rank00000.h5", "rank00001.h5"));
  EXPECT_TRUE(read_rank_file(run.path("raw/rank00001.h5")) == record);
}

TEST(Resume, MeasuresAgainWhatADamagedJournalLostAndKeepsThatJournal) {
  const TroubledRun run;
  run.launch("1 allreduce 6 kill;-1 init 0 orphan");
  const std::string name = "run/raw/rank00001.journal";
  const std::string whole = run.scratch.read(name);
  std::uint64_t plan_bytes = 0;
  whole.copy(reinterpret_cast<char*>(&plan_bytes), sizeof plan_bytes);
  const auto flip = [&](std::size_t at) {
    std::string bytes = whole;
    bytes.at(at) ^= 1;
    run.scratch.write(name, bytes);
    return bytes;
  };
  // The plan then seems longer than the file, as if a kill had cut it off.
  std::string damaged = flip(3);
  expect_refused(run.resume(), "rank00001.journal is damaged in bytes 0-");
  EXPECT_EQ(run.scratch.read(name), damaged);

  damaged = flip(plan_bytes + 200);
  EXPECT_EQ(run.report().status, 3);
  const Rows before = run.cases("ok");
  EXPECT_EQ(before.size(), 5U);
  const Outcome outcome = run.resume();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("rank00001.journal is damaged"));
  EXPECT_EQ(run.cases("ok").size(), 8U);
  EXPECT_TRUE(kept(before, run.cases("ok")));
  ASSERT_THAT(run.files(), ElementsAre("rank00000.h5", "rank00001.h5", HasSubstr(".damaged")));
  EXPECT_EQ(run.scratch.read("run/raw/" + run.files().back()), damaged);
}

template <class Result>
bool ends_soon(const std::future<Result>& job) {
  return job.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
}

TEST(WithoutLocks, ALiveRunIsReportedButNotResumedAndLosesNothing) {
  const TroubledRun run;
  const std::string no_locks = "-1 load 0 nolocks";
  auto job = std::async(std::launch::async, [&] {
    return run_program(run.words(no_locks + ";1 allreduce 2 wait;1 allreduce 6 term"));
  });
  while (!fs::exists(run.scratch.path("waiting"))) ASSERT_FALSE(ends_soon(job)) << job.get().err;
  run_program(with_mishap(no_locks) + Words{moebench_path(), "report", run.path()});
  EXPECT_EQ(run.cases("ok").size(), 2U);
  expect_refused(run_program(run.words(no_locks, "--resume")), "still running");
  EXPECT_THAT(run.files(), ElementsAre("rank00000.journal", "rank00001.journal"));
  run.scratch.write("go", "");
  EXPECT_EQ(job.get().status, 3);
  EXPECT_EQ(run.cases("ok").size(), 6U);
}

TEST(WithLocalLocks, AnotherHostsRunIsResumedOnlyOnceItStandsStill) {
  const TroubledRun run;
  run.launch("1 allreduce 4 term");
  RankRecord record = read_rank_file(run.path("raw/rank00001.h5"));
  record.environment[keys::host] = "elsewhere";
  const auto journal = restart_rank(run.path(), record);
  const std::string local_locks = "-1 load 0 locallocks";
  auto job = std::async(std::launch::async, [&] { return run.resume(local_locks); });
  // The rank has lost its watchdog, so only its journal shows that it lives.
  while (!ends_soon(job)) journal->finish_case(0, record.cases[0]);
  expect_refused(job.get(), "still running");
  EXPECT_FALSE(journal_replaced(journal->path(), journal->id()));

  const Rows before = run.cases("ok");
  EXPECT_EQ(run.resume(local_locks).status, 0);
  EXPECT_EQ(run.cases("ok").size(), 8U);
  EXPECT_TRUE(kept(before, run.cases("ok")));
}

TEST(BadRankFile, IsNamedAndTheRestIsReported) {
  // Ranks 0 and 1 have cases of their own, which need nothing of rank 2.
  const TroubledRun run(3, "p2p --backend mpi --sizes 256K --patterns single --samples 1");
  ASSERT_EQ(run.launch().status, 0);
  const std::string path = run.path("raw/rank00002.h5");
  RankRecord foreign = read_rank_file(path);
  foreign.environment["run_id"] = "another";
  write_rank_file(run.scratch.path("foreign.h5"), foreign);
  Hdf5Tables newer;
  newer.set_attribute("moebench_format", format_version + 1);
  const std::vector<std::pair<std::string, std::string>> files{
      {run.scratch.read("run/raw/rank00002.h5").substr(0, 4000), "rank00002.h5 is truncated"},
      {run.scratch.read("foreign.h5"), "another run"},
      {newer.image(), "rank00002.h5 has format 2"},
      {"", "no readable file of rank 2"}};
  for (const auto& [bytes, phrase] : files) {
    run.scratch.write("run/raw/rank00002.h5", bytes);
    if (bytes.empty()) fs::remove(path);
    const Outcome report = run.report();
    EXPECT_EQ(report.status, 3);
    EXPECT_THAT(report.out, HasSubstr(phrase));
    EXPECT_EQ(where(run.cases("ok"), {{"src", "0"}, {"dst", "1"}}).size(), 2U);
    EXPECT_EQ(where(run.cases("incomplete"), {{"src", "0"}, {"dst", "2"}}).size(), 2U);
  }
  expect_finished_by_resume(run);
}

/// Each rank works in a folder of its own, as on nodes without a shared file system. Rank 0's is
/// the run's.
Outcome launch_apart(const TroubledRun& run, const std::string& mishap, const Words& more = {}) {
  const Words enter{"sh", "-c", R"sh(rank=${PMIX_RANK:-$PMI_RANK}; folder=$0/node$rank
    [ "$rank" = 0 ] && folder=$0; mkdir -p "$folder" && cd "$folder" && exec "$@")sh",
                    run.scratch.path()};
  return run_to_the_end(launcher(3) + enter + with_mishap(mishap) + Words{moebench_path()} +
                        split(sweep, ' ') + Words{"--out", "run"} + more);
}

TEST(NoSharedFolder, Rank0GetsEveryFileHoweverTheRunEnds) {
  for (const auto& [mishap, finished] :
       {std::pair{"", 8U}, {"1 allreduce 4 term", 4U}, {"2 allreduce 4 kill", 4U}}) {
    const TroubledRun run;
    launch_apart(run, mishap);
    EXPECT_THAT(run.files(), ElementsAre("rank00000.h5", "rank00001.h5", "rank00002.h5"));
    EXPECT_EQ(run.cases("ok").size(), finished);
  }
}

TEST(NoSharedFolder, ResumeUsesWhicheverCopyIsLeft) {
  const TroubledRun run;
  launch_apart(run, "1 allreduce 2 term");
  const Rows first = run.cases("ok");
  // Rank 0's copies go stale, since nothing sends it the new journals; and one disk is wiped.
  fs::remove_all(run.scratch.path("node1"));
  EXPECT_NE(launch_apart(run, "2 allreduce 2 kill;-1 init 0 orphan", {"--resume"}).status, 0);
  const auto second = read_journal(run.path("raw/rank00000.journal")).cases.at(2);
  EXPECT_EQ(second.status, Status::ok);
  const Outcome outcome = launch_apart(run, "", {"--resume"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(run.cases("ok").size(), 8U);
  EXPECT_EQ(first.size(), 2U);
  EXPECT_TRUE(kept(first, run.cases("ok")));
  EXPECT_TRUE(read_rank_file(run.path("raw/rank00000.h5")).cases.at(2) == second);
}

}  // namespace
}  // namespace moebench::test
