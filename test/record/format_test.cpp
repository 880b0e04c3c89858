// data/format1 was written by the first release, and every later one must read these values from
// it. Never write it again: a new format gets a fixture of its own.
#include "record/journal.hpp"
#include "record/rank_file.hpp"
#include "report/report.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

/// What the fixture holds for a rank. Rank 1 was killed before the last case and left a journal.
RankRecord stored(int rank) {
  const double later = rank;
  const Texts axes{{"cache", "fresh"}, {"in_place", "0"}, {"redop", "sum"}};
  const auto coll = [&](const char* backend, std::uint64_t bytes) {
    return CaseKey{"coll", "allreduce", backend, 2, 2, "fp32", bytes, axes};
  };
  return {rank,
          2,
          {{"run_id", "0f0f0f0f"},
           {"command", "moebench suite"},
           {"host", rank == 0 ? "caf\xc3\xa9" : "node1"},
           {"node", std::to_string(rank)},
           {"seed", "1"}},
          rank == 0 ? Texts{{"note", "two\nlines"}} : Texts{},
          {{coll("mpi", 1'000'000),
            0,
            2,
            Status::ok,
            "",
            {{"bus_factor", 1}, {"floor_us", 50}},
            {{keys::time_us, {Fold::slowest, {100 - later, 200 - 50 * later, 300 + 100 * later}}},
             {"loads", {Fold::each, {later, 0.1}}}}},
           {coll("nccl", 1'000'000), 1, 2, Status::skipped, "no GPU"},
           {coll("mpi", std::uint64_t{1} << 33U),
            1000,
            2,
            rank == 0 ? Status::ok : Status::wrong,
            rank == 0 ? "" : "rank 1, sample 0, element 7: expected 1, found 2",
            {},
            {{keys::time_us, {Fold::slowest, {2e6}}}}},
           rank == 0 ? CaseRecord{coll("shm", 8),
                                  2000,
                                  2,
                                  Status::ok,
                                  "",
                                  {},
                                  {{keys::time_us, {Fold::slowest, {0.5}}}}}
                     : CaseRecord{coll("shm", 8), 2000, 2, Status::incomplete}}};
}

const char* const fixture = "test/record/data/format1";

TEST(Format1, EveryStoredValueIsRead) {
  EXPECT_TRUE(read_rank_file(source_path(fixture) / "raw/rank00000.h5") == stored(0));
  EXPECT_TRUE(read_journal(source_path(fixture) / "raw/rank00001.journal") == stored(1));
}

TEST(Format1, IsReported) {
  const Scratch scratch;
  const fs::path run = scratch.path("run");
  fs::copy(source_path(fixture), run, fs::copy_options::recursive);
  EXPECT_EQ(write_report({run}, run).status, ExitStatus::verdict_failed);
  const Rows rows = read_csv(run / "summary.csv");
  ASSERT_EQ(rows.size(), 4U);
  // The slowest rank's samples are 100, 200 and 400 us.
  const Row good = only(rows, {{"status", "ok"}, {"backend", "mpi"}, {"redop", "sum"}});
  const std::map<std::string, double> expected{
      {"size_bytes", 1e6}, {"samples", 3},        {"median_us", 200},
      {"min_us", 100},     {"p95_us", 400},       {"algbw_GBs", 5},
      {"busbw_GBs", 5},    {"limit_percent", 25}, {"slowest_rank", 0}};
  for (const auto& [column, value] : expected) EXPECT_EQ(number(good, column), value) << column;
  EXPECT_EQ(only(rows, {{"status", "skipped"}}).at("note"), "no GPU");
  EXPECT_THAT(only(rows, {{"status", "wrong"}, {"size_bytes", "8589934592"}}).at("note"),
              HasSubstr("element 7"));
  EXPECT_EQ(only(rows, {{"status", "incomplete"}}).at("median_us"), "");
}

TEST(Tables, AreReplacedWholeAndNeverRewrittenInPlace) {
  const Scratch scratch;
  const fs::path run = scratch.path("run");
  fs::copy(source_path(fixture), run, fs::copy_options::recursive);
  for (const char* name : {"summary.csv", "summary.md"})
    fs::create_hard_link(scratch.write(name, "old"), run / name);
  write_report({run}, run);
  for (const std::string name : {"summary.csv", "summary.md"}) {
    EXPECT_EQ(scratch.read(name), "old") << "a reader of the old table saw it change";
    EXPECT_THAT(scratch.read("run/" + name), HasSubstr("allreduce"));
  }
}

}  // namespace
}  // namespace moebench::test
