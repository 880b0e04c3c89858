#include <sys/utsname.h>
#include <unistd.h>

#include "record/hdf5_tables.hpp"
#include "record/rank_file.hpp"
#include "record/recovery.hpp"
#include "record/run_directory.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

CaseRecord make_case(int number, Status status) {
  CaseRecord record{.key = {"moe",
                            "dispatch",
                            "shm",
                            2,
                            1,
                            "bf16",
                            (std::uint64_t{1} << 40U) + number,
                            {{"routing", "caf\xc3\xa9, \"x\""}}},
                    .order = number,
                    .participants = 2,
                    .status = status};
  if (status == Status::incomplete) return record;
  record.note = "a note";
  record.facts = {{"batch", 4}};
  record.series = {{keys::time_us, {Fold::slowest, {1.5, 2.5, 1e-300}}},
                   {"loads", {Fold::each, {}}}};
  return record;
}

RankRecord make_rank(Status status) {
  return {1,
          2,
          {{"host", "n1"}, {"empty", ""}},
          {{"hwloc_xml", std::string(70000, 'x')}},
          {make_case(0, status), make_case(1, status)}};
}

std::vector<RankRecord> read_run(const fs::path& run,
                                 std::vector<std::string>* problems = nullptr) {
  std::vector<RankRecord> ranks;
  const auto found =
      for_each_rank(run, [&](RankRecord&& record) { ranks.push_back(std::move(record)); });
  if (problems != nullptr) *problems = found;
  return ranks;
}

TEST(RankFile, KeepsEverything) {
  const Scratch scratch;
  for (const RankRecord& record : {make_rank(Status::wrong), RankRecord{}}) {
    write_rank_file(scratch.path("rank.h5"), record);
    EXPECT_TRUE(read_rank_file(scratch.path("rank.h5")) == record);
  }
}

TEST(RankFile, NamesWhatItCannotRead) {
  const Scratch scratch;
  write_rank_file(scratch.path("whole.h5"), make_rank(Status::ok));
  Hdf5Tables newer;
  newer.set_attribute("moebench_format", format_version + 1);
  for (const std::string& bytes : {scratch.read("whole.h5").substr(0, 5000), std::string("text"),
                                   std::string(), Hdf5Tables().image()}) {
    EXPECT_THAT(refusal([&] { read_rank_file(scratch.write("bad.h5", bytes)); }),
                AllOf(HasSubstr("bad.h5"), HasSubstr("not a moebench rank file")));
  }
  EXPECT_THAT(refusal([&] { read_rank_file(scratch.write("new.h5", newer.image())); }),
              HasSubstr("upgrade"));
}

TEST(RunDirectory, AReaderLeavesEvenAnUnlockedJournal) {
  const Scratch scratch;
  auto journal = start_rank(scratch.path("run"), make_rank(Status::incomplete));
  journal->finish_case(0, make_case(0, Status::ok));
  const RankRecord expected = journal->record();
  EXPECT_EQ(lock_of_rank(scratch.path("run"), 1), Lock::held);
  EXPECT_TRUE(read_run(scratch.path("run")).at(0) == expected);
  // So a live rank looks from another host, where locks are local.
  journal.reset();
  EXPECT_EQ(lock_of_rank(scratch.path("run"), 1), Lock::free);
  EXPECT_TRUE(read_run(scratch.path("run")).at(0) == expected);
  EXPECT_TRUE(fs::exists(scratch.path("run/raw/rank00001.journal")));
  EXPECT_FALSE(fs::exists(scratch.path("run/raw/rank00001.h5")));
}

TEST(RunDirectory, AJournalIsConvertedOnlyIfItsProcessDiedOnThisHost) {
  utsname system{};
  uname(&system);
  // Above Linux's largest process number.
  constexpr int gone = 5'000'000;
  for (const auto& [host, process, converted] :
       {std::tuple<std::string, int, bool>(system.nodename, gone, true),
        {system.nodename, getpid(), false},
        {"elsewhere", gone, false}}) {
    const Scratch scratch;
    RankRecord record = make_rank(Status::ok);
    record.environment = {{"host", host}, {"pid", std::to_string(process)}};
    start_rank(scratch.path(), record);
    EXPECT_TRUE(read_run(scratch.path()).at(0) == record);
    EXPECT_EQ(fs::exists(scratch.path("raw/rank00001.h5")), converted) << host << process;
    EXPECT_NE(fs::exists(scratch.path("raw/rank00001.journal")), converted);
  }
}

TEST(RunDirectory, AJobThatWasTakenForDeadLeavesItsSuccessorsJournal) {
  const Scratch scratch;
  const auto first = start_rank(scratch.path(), make_rank(Status::incomplete));
  const auto second = restart_rank(scratch.path(), make_rank(Status::ok));
  EXPECT_THAT([&] { finish_rank(*first); },
              testing::ThrowsMessage<RunError>(HasSubstr("another job has resumed")));
  settle_rank(scratch.path(), 1, first->id(), {});
  EXPECT_TRUE(read_journal(second->path()) == second->record());
  EXPECT_FALSE(fs::exists(scratch.path("raw/rank00001.h5")));

  settle_rank(scratch.path(), 1, second->id(), {});
  EXPECT_FALSE(fs::exists(second->path()));
  EXPECT_TRUE(read_rank_file(scratch.path("raw/rank00001.h5")) == second->record());
}

TEST(RunDirectory, ABadFileIsNamedAndTheRestIsRead) {
  const Scratch scratch;
  finish_rank(*start_rank(scratch.path("run"), make_rank(Status::ok)));
  scratch.write("run/raw/rank00000.h5", "junk");
  scratch.write("run/raw/rank00002.h5", scratch.read("run/raw/rank00001.h5"));
  scratch.write("run/raw/notes.txt", "ignored");
  std::vector<std::string> problems;
  EXPECT_EQ(read_run(scratch.path("run"), &problems).size(), 1U);
  EXPECT_THAT(problems, ElementsAre(HasSubstr("rank00000.h5"), HasSubstr("holds rank 1")));
}

TEST(RunDirectory, ARunIsNeverOverwritten) {
  const Scratch scratch;
  EXPECT_NO_THROW(require_unused(scratch.path()));
  EXPECT_THAT(refusal([&] { read_run(scratch.path()); }), HasSubstr("is not a run"));
  const auto journal = start_rank(scratch.path(), make_rank(Status::incomplete));
  EXPECT_THAT(refusal([&] { require_unused(scratch.path()); }), HasSubstr("already holds a run"));
  EXPECT_THAT(refusal([&] { start_rank(scratch.path(), make_rank(Status::ok)); }),
              HasSubstr("File exists"));
  EXPECT_THAT(refusal([&] { require_unused(scratch.write("file", "")); }), HasSubstr("is a file"));
}

}  // namespace
}  // namespace moebench::test
