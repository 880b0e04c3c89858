// Flips one bit at a time. MOEBENCH_EVERY_BIT=1 flips each bit of the files, and not only some.
#include <sys/utsname.h>

#include <cstdlib>

#include "record/run.hpp"
#include "record/run_directory.hpp"
#include "record/salvage.hpp"
#include "support/process.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

/// A step that is prime to 8, so that every place in a byte has its turn.
std::size_t bit_step(std::size_t usual) { return std::getenv("MOEBENCH_EVERY_BIT") ? 1 : usual; }

std::string flipped(std::string bytes, std::size_t bit) {
  bytes.at(bit / 8) = static_cast<char>(bytes[bit / 8] ^ (1 << bit % 8));
  return bytes;
}

CaseRecord numbered_case(int number, Status status) {
  CaseRecord one{.key = {"coll", "allreduce", "mpi", 1, 1, "fp32", 1024, {}},
                 .order = number,
                 .participants = 1,
                 .status = status};
  // Neighbours differ in one bit.
  one.key.axes[keys::root] = std::to_string(number);
  if (status == Status::incomplete) return one;
  one.facts = {{keys::batch, 4}};
  one.series[keys::time_us].values = {4.18, 1.0 + number, 0};
  return one;
}

/// A journal of three planned cases and one that was planned later, all finished.
struct Written {
  Written() {
    utsname system{};
    uname(&system);
    // Its process is gone, so a reader would convert it.
    journal = start_rank(
        scratch.path(),
        {.ranks = 1,
         .environment = {{keys::host, system.nodename}, {keys::pid, "5000000"}},
         .cases = {numbered_case(0, Status::incomplete), numbered_case(1, Status::incomplete),
                   numbered_case(2, Status::incomplete)}});
    note_stage();
    journal->add_cases({numbered_case(3, Status::incomplete)});
    note_stage();
    for (int number = 0; number < 4; ++number) finish(number, Status::ok);
  }
  void finish(int number, Status status) {
    journal->finish_case(number, numbered_case(number, status));
    note_stage();
  }
  void note_stage() {
    ends.push_back(scratch.read(name).size());
    records.push_back(journal->record());
  }
  std::size_t entry_at(std::size_t byte) const {
    return std::ranges::upper_bound(ends, byte) - ends.begin();
  }

  const char* name = "raw/rank00000.journal";
  Scratch scratch;
  std::unique_ptr<Journal> journal;
  /// After each entry.
  std::vector<std::size_t> ends;
  std::vector<RankRecord> records;
};

TEST(Damage, AFlipInARankFileIsNamedOrChangesNothing) {
  const Written written;
  RankRecord record = written.records.back();
  record.attachments["hwloc_xml"] = "<topology/>";
  const std::string whole = rank_file_bytes(record);
  ASSERT_TRUE(read_rank_file(written.scratch.write("r.h5", whole)) == record);
  std::size_t named = 0, flips = 0;
  for (std::size_t bit = 0; bit < 8 * whole.size(); bit += bit_step(13), ++flips) {
    try {
      ASSERT_TRUE(read_rank_file(written.scratch.write("r.h5", flipped(whole, bit))) == record)
          << bit;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), HasSubstr("r.h5 is truncated, damaged")) << bit;
      ++named;
    }
  }
  fmt::print("{} of {} flips were named\n", named, flips);
}

TEST(Damage, ATableOfManyChunksIsCoveredToo) {
  const Scratch scratch;
  RankRecord record{.ranks = 1, .cases = {numbered_case(0, Status::ok)}};
  record.cases[0].series[keys::time_us].values.assign(100'001, 4.18);
  const std::string whole = rank_file_bytes(record);
  EXPECT_LT(whole.size(), 810'000U);
  EXPECT_TRUE(read_rank_file(scratch.write("r.h5", whole)) == record);
  for (std::size_t byte = 20'000; byte < whole.size(); byte += 100'000) {
    EXPECT_THAT(refusal([&] { read_rank_file(scratch.write("r.h5", flipped(whole, 8 * byte))); }),
                HasSubstr("the table 'samples'"));
  }
}

TEST(Damage, ACutJournalIsNoneAndKeepsEveryWholeEntry) {
  const Written written;
  const std::string whole = written.scratch.read(written.name);
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    const std::string path = written.scratch.write("cut", whole.substr(0, size));
    const std::size_t entries = written.entry_at(size);
    ASSERT_EQ(journal_lacks_plan(path), entries == 0) << size;
    if (entries == 0) {
      ASSERT_THAT(refusal([&] { read_journal(path); }), HasSubstr("before writing its plan"));
    } else {
      ASSERT_TRUE(read_journal(path) == written.records[entries - 1]) << size;
    }
  }
}

TEST(Damage, AFlipInAJournalIsNamedAndCostsOnlyItsEntry) {
  const Written written;
  const std::string whole = written.scratch.read(written.name);
  // With and without the start of a further entry, as a kill leaves it.
  for (const std::string& tail : {std::string(), whole.substr(written.ends[1], 30)}) {
    for (std::size_t bit = 0; bit < 8 * whole.size(); bit += bit_step(5)) {
      const std::string path = written.scratch.write("flipped", flipped(whole, bit) + tail);
      const std::size_t entry = written.entry_at(bit / 8);
      const Salvage read = salvage_journal(path);
      ASSERT_THAT(read.damage, HasSubstr(fmt::format("flipped is damaged in bytes {}-",
                                                     entry == 0 ? 0 : written.ends[entry - 1])));
      std::vector<CaseRecord> expected = written.records.back().cases;
      if (entry >= 2) expected[entry - 2] = written.records[1].cases[entry - 2];
      ASSERT_TRUE(read.record.cases == expected) << bit;
      ASSERT_EQ(read.record.ranks, entry == 0 ? 0 : 1);
      ASSERT_FALSE(journal_lacks_plan(path)) << bit;
    }
  }
}

TEST(Damage, ALostFindingOfWrongDataLeavesNoCaseOk) {
  Written written;
  written.finish(1, Status::wrong);
  const std::string whole = written.scratch.read(written.name);
  for (std::size_t bit = 8 * written.ends[5]; bit < 8 * whole.size(); ++bit) {
    const Salvage read = salvage_journal(written.scratch.write("flipped", flipped(whole, bit)));
    ASSERT_TRUE(read.record.cases.at(1) == numbered_case(1, Status::incomplete)) << bit;
  }
}

TEST(Damage, AWipedStretchCostsTheEntriesThatItTouches) {
  const Written written;
  for (const char filler : {'\0', '\xff', 'x'}) {
    std::string bytes = written.scratch.read(written.name);
    const std::size_t count = written.ends[4] - written.ends[2] - 20;
    bytes.replace(written.ends[2], count, count, filler);
    const Salvage read = salvage_journal(written.scratch.write("wiped", bytes));
    EXPECT_THAT(read.damage, HasSubstr(fmt::format("{}-{}", written.ends[2], written.ends[4] - 1)));
    EXPECT_THAT(mapped(read.record.cases, &CaseRecord::status),
                ElementsAre(Status::ok, Status::incomplete, Status::incomplete, Status::ok));
  }
}

TEST(Damage, AReportNamesItAndLeavesTheJournal) {
  for (const bool in_plan : {false, true}) {
    Written written;
    written.journal.reset();
    const Scratch& run = written.scratch;
    const std::string damaged =
        flipped(run.read(written.name), 8 * (written.ends[in_plan ? 0 : 2] - 20));
    run.write(written.name, damaged);
    const Outcome outcome = run_moebench({"report", run.path()});
    EXPECT_EQ(outcome.status, 3) << outcome.err;
    for (const std::string& text : {outcome.out, run.read("summary.md")})
      EXPECT_THAT(text, HasSubstr("rank00000.journal is damaged"));
    EXPECT_EQ(where(read_csv(run.path("summary.csv")), {{"status", "ok"}}).size(), in_plan ? 4 : 3);
    EXPECT_EQ(run.read(written.name), damaged);
    EXPECT_FALSE(std::filesystem::exists(run.path("raw/rank00000.h5")));
  }
}

}  // namespace
}  // namespace moebench::test
