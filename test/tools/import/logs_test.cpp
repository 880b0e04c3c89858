#include <tuple>

#include "imported.hpp"
#include "text/text_file.hpp"

namespace moebench::test {
namespace {

std::string named() { return sample("nccl_log/named.log"); }

std::string of_pair(const std::string& one, const std::string& other) {
  return replaced(replaced(named(), "oak-1", one), "oak-2", other);
}

std::string prefixed(const std::string& text, const std::string& prefix) {
  return prefix + replaced(text, "\n", "\n" + prefix);
}

TEST_F(Import, ALogHasTheKeysOfALiveRun) {
  const Rows rows = import_text(named());
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(where(rows, {{"benchmark", "coll"},
                         {"op", "allgather"},
                         {"backend", "nccl"},
                         {"status", "ok"},
                         {"ranks", "2"},
                         {"nodes", "2"},
                         {"dtype", "fp32"},
                         {"redop", ""},
                         {"root", ""},
                         {"graph", "0"},
                         {"samples", "1"},
                         {"slowest_rank", ""}})
                .size(),
            6U);
  const Row row = only(rows, {{"size_bytes", "2097152"}, {"in_place", "1"}});
  EXPECT_EQ(number(row, "median_us"), 80);
  EXPECT_NEAR(number(row, "busbw_GBs"), 13.11, 0.005);
  EXPECT_FALSE(row.contains("hosts") || row.contains("log") || row.contains("repeat"));
  EXPECT_THAT(text("summary.md"),
              AllOf(HasSubstr("6 cases imported from 1 file"), HasSubstr("2.28.7")));
}

TEST_F(Import, ALogReadsTheSameHoweverItWasSaved) {
  const Rows clean = import_text(named());
  ASSERT_EQ(clean.size(), 6U);
  const Words forms{
      "\xef\xbb\xbf" + with_crlf(named()), as_utf16(named()), prefixed(named(), "\x1b[1;32m"),
      prefixed(named(), " 0: "), prefixed(named(), "[1,0]<stdout>:"),
      prefixed(named(), "2025-01-02T03:04:05.678Z oak-1: "), replaced(named(), "  ", "\t"),
      replaced(named(), " -1 ", " -1oak-1:11:12 [0] NCCL INFO 1 2 3 4\nother noise\n "),
      replaced(named(), " -1 ", " -1NCCL version 2.28.7\n "),
      replaced(prefixed(named(), "[1,0]<stdout>:"), " -1 ",
               " -1[1,1]<stdout>:noise 7\n[1,0]<stdout>: "),
      replaced(named(), "# Collective test starting: all_gather_perf\n", ""),
      // A large file is read in pieces, and the first would end within a colour code.
      std::string(mib - 2, '\n') + prefixed(named(), "\x1b[1;32m")};
  for (const std::string& form : forms) {
    EXPECT_EQ(import_text(form), clean) << form.substr(0, 2000);
    EXPECT_EQ(warnings, "");
  }
}

TEST_F(Import, OldAndWideLayoutsTellTheirOperation) {
  const Row old = only(import_text(sample("nccl_log/old_torn.log")),
                       {{"size_bytes", "1048576"}, {"in_place", "0"}});
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(
      join(Words{old.at("op"), old.at("redop"), old.at("dtype"), old.at("ranks"), old.at("status")},
           " "),
      "allreduce max fp16 4 ok");
  EXPECT_EQ(number(old, "median_us"), 64);

  const Rows wide = import_text(sample("nccl_log/iterations.log"));
  EXPECT_EQ(where(wide, {{"op", "scatter"}, {"root", "1"}, {"ranks", "4"}}).size(), 2U);
  EXPECT_EQ(number(only(wide, {{"in_place", "0"}, {"status", "incomplete"}}), "median_us"), 64);
  EXPECT_EQ(number(only(wide, {{"in_place", "1"}, {"status", "wrong"}}), "median_us"), 50);
}

TEST_F(Import, AGuessIsAWarningThatAnOptionSettles) {
  const std::string log = replaced(sample("nccl_log/iterations.log"), "scatter_perf", "test");
  EXPECT_EQ(import_text(log)[0].at("op"), "gather");
  EXPECT_THAT(warnings, HasSubstr("could be of gather or scatter"));
  EXPECT_EQ(import_text(log, {"--op", "scatter"})[0].at("op"), "scatter");
  EXPECT_THAT(warnings, Not(HasSubstr("could be")));
  EXPECT_EQ(attempt({put("a", log), "--op", "scatterr"}).status, 2);
}

TEST_F(Import, ARoundedTimeGivesThePrintedBandwidthBack) {
  const Row row =
      only(import_text(replaced(named(), "160.00   26.21   13.11", "2e+02   26.21   13.11")),
           {{"size_bytes", "4194304"}, {"in_place", "0"}});
  EXPECT_NEAR(number(row, "algbw_GBs"), 26.21, 0.005);
  EXPECT_NEAR(number(row, "busbw_GBs"), 13.11, 0.005);
}

TEST_F(Import, WrongDataIsWrongButNoFailureOfTheImport) {
  const std::string failed = replaced(named(), "0 OK", "1 FAILED");
  EXPECT_EQ(where(import_text(failed), {{"status", "wrong"}}).size(), 6U);
  const Rows rows = import_text(replaced(failed, "8.19       0", "8.19      12"));
  EXPECT_EQ(only(rows, {{"status", "wrong"}}).at("note"), "#wrong is 12");
  EXPECT_EQ(run_moebench({"report", run}).status, 1);
}

TEST_F(Import, NoLossGoesWithoutAWarning) {
  const std::string log = named();
  for (std::size_t end = log.find("# Using"); end < log.find("# Out of"); end += 37) {
    const Rows rows = import_text(log.substr(0, end));
    EXPECT_FALSE(rows.empty()) << end;
    EXPECT_EQ(where(rows, {{"status", "incomplete"}}), rows) << end;
    EXPECT_THAT(warnings, HasSubstr("is incomplete"));
  }
  EXPECT_EQ(run_moebench({"report", run}).status, 3);
  EXPECT_EQ(where(import_text(replaced(log, "80.00", "8x.00")), {{"status", "incomplete"}}).size(),
            1U);
  EXPECT_THAT(warnings, HasSubstr("line 13: a row cannot be read"));
  import_text(replaced(log, "     4194304  ", "#"));
  EXPECT_THAT(warnings, HasSubstr("rows may be missing"));
  EXPECT_THAT(run_moebench({"report", run}).out, HasSubstr("rows may be missing"));
}

TEST_F(Import, EqualCasesStayApart) {
  put("a/run.log", named());
  put("b/run.log", replaced(named(), "64.00   16.38    8.19", "64.01   16.38    8.19"));
  put("twice.log", named() + named());
  const Rows rows =
      where(import_folder(), {{"size_bytes", "1048576"}, {"in_place", "0"}, {"samples", "1"}});
  EXPECT_EQ(rows.size(), 4U);
  EXPECT_EQ(number(only(rows, {{"log", "a/run.log"}}), "median_us"), 64);
  EXPECT_EQ(number(only(rows, {{"log", "b/run.log"}}), "median_us"), 64.01);
  EXPECT_EQ(where(rows, {{"repeat", "2"}}).size(), 1U);
  EXPECT_THAT(text("summary.md"), AllOf(HasSubstr("log b/run.log"), HasSubstr("repeat 2")));

  std::string interleaved;
  for (const std::string& line : split(named(), '\n'))
    interleaved += fmt::format("0: {0}\n1: {0}\n", line);
  EXPECT_EQ(where(import_text(interleaved), {{"status", "ok"}, {"samples", "1"}}).size(), 12U);
}

TEST_F(Import, AFailedLogNamesItsPair) {
  for (int one = 1; one <= 6; ++one) {
    for (int other = one + 1; other <= 6; ++other) {
      put(fmt::format("pair_n-{}_n-{}.log", one, other),
          of_pair(fmt::format("n-{}", other), fmt::format("n-{}", one)));
    }
  }
  put("notes_on_this.log", "none\n");
  import_folder();
  EXPECT_TRUE(table("health/findings.csv").empty());
  put("pair_n-1_n-2.log", "");
  put("pair_n-3_n-4.log", named().substr(0, named().find("#  Rank")));
  put("pair_n-5_n-7.log", "srun: error: n-7 is down\n");
  import_folder();
  Words pairs;
  for (const Row& row : table("health/findings.csv"))
    pairs.push_back(fmt::format("{} {} {}", row.at("kind"), row.at("subject"), row.at("peer")));
  EXPECT_THAT(pairs, ::testing::IsSupersetOf(
                         {"failed_link n-1 n-2", "failed_link n-3 n-4", "failed_link n-5 n-7"}));
}

TEST_F(Import, ManyCasesSpanSeveralRankFiles) {
  for (int i = 0; i < 700; ++i) put(fmt::format("{}.log", i), of_pair("a", fmt::format("b{}", i)));
  EXPECT_EQ(where(import_folder(), {{"status", "ok"}, {"samples", "1"}}).size(), 4200U);
  const std::string first = text("summary.csv") + text("summary.md");
  EXPECT_EQ(run_moebench({"report", run}).status, 0);
  EXPECT_TRUE(text("summary.csv") + text("summary.md") == first);
  EXPECT_TRUE(std::filesystem::remove(run + "/raw/rank00001.h5"));
  EXPECT_EQ(run_moebench({"report", run}).status, 3);
}

TEST_F(Import, OsuCountsInItsOwnWay) {
  const Rows rows = import_text(sample("osu_log/suite.txt") + of_pair("elm-1", "elm-2"));
  EXPECT_FALSE(rows[0].contains("hosts"));
  EXPECT_EQ(where(rows, {{"backend", "nccl"}}).size(), 6U);
  const Rows exchange =
      where(rows, {{"op", "alltoall"}, {"backend", "mpi"}, {"ranks", "4"}, {"nodes", "2"}});
  EXPECT_NEAR(number(only(exchange, {{"size_bytes", "4096"}, {"dtype", "int8"}}), "busbw_GBs"),
              0.3072, 1e-6);
  EXPECT_EQ(only(exchange, {{"size_bytes", "8192"}}).at("status"), "wrong");
  EXPECT_EQ(number(only(exchange, {{"dtype", "fp32"}}), "median_us"), 12);
  EXPECT_EQ(
      number(only(rows, {{"op", "copy"}, {"backend", "cuda-mpi"}, {"src", "0"}}), "algbw_GBs"), 20);
  EXPECT_EQ(number(only(rows, {{"pattern", "bidirectional_0_1"}}), "busbw_GBs"), 30);
  EXPECT_NEAR(number(only(rows, {{"pattern", "pairs_across_halves"}, {"ranks", "4"}}), "busbw_GBs"),
              0.016003, 1e-6);
  EXPECT_EQ(number(only(rows, {{"op", "latency"}, {"size_bytes", "8"}}), "median_us"), 1.75);
  EXPECT_EQ(number(only(rows, {{"op", "barrier"}}), "median_us"), 3.5);
  EXPECT_EQ(number(only(rows, {{"op", "overlap"}, {"mode", "allreduce_alone"}}), "median_us"), 20);
}

TEST_F(Import, OsuDoesNotTellItsRanksOrItsEnd) {
  const std::string log =
      "# OSU MPI Allgather Latency Test v5.8\n# Size Avg Latency(us)\n8 2.50\n16 3.25\n";
  EXPECT_EQ(only(import_text(log), {{"size_bytes", "8"}, {"size_of", "share"}}).at("busbw_GBs"),
            "");
  EXPECT_THAT(warnings, HasSubstr("give --ranks"));
  EXPECT_EQ(
      only(import_text(log, {"--ranks", "4", "--nodes", "2"}), {{"size_bytes", "64"}}).at("nodes"),
      "2");
  EXPECT_EQ(warnings, "");
  for (const char* end : {"32 4.", "32", "srun: error: oak-2: task 1: Killed\n"})
    EXPECT_EQ(where(import_text(log + end), {{"status", "incomplete"}}).size(), 2U) << end;
  EXPECT_THAT(
      refusal_of(put("put", "# OSU MPI_Put Latency Test v5.8\n# Size Latency (us)\n8 2.50\n")),
      HasSubstr("MPI_Put"));
}

TEST_F(Import, RefusesWhatItCannotReadAndNamesIt) {
  std::string binary(3 * mib, '\0');
  binary[0] = 'x';
  const std::vector<std::tuple<std::string, std::string, std::string>> files{
      {"prose.txt", "Dear all,\nthe busbw is fine.\n", "prose.txt is in no known format"},
      {"empty.log", "\n", "empty.log is empty"},
      {"image.png", std::string("\x89PNG\0\0\0\r", 8), "image.png holds binary data"},
      {"zeros", binary, "zeros holds binary data"},
      {"long.log", named() + std::string(mib + 1, 'x'),
       "long.log, line 19: the line is longer than 1 MiB"},
      {"summary.csv", "metric,value\nsamples,40\n", "summary.csv is a summary"}};
  for (const auto& [name, content, reason] : files)
    EXPECT_THAT(refusal_of(put(name, content)), HasSubstr(reason));
  EXPECT_THAT(refusal_of(scratch.path("in")), HasSubstr("nothing to import"));
  EXPECT_THAT(refusal_of(scratch.path("absent")), HasSubstr("check the path"));

  put("good.log", named() + std::string(mib, 'x'));
  std::filesystem::create_directory_symlink(scratch.path("in"), scratch.path("in/loop"));
  EXPECT_EQ(import({scratch.path("in"), scratch.path("in/good.log")}).size(), 6U);
  const std::string again = run_moebench({"report", run}).out;
  for (const auto& [name, content, reason] : files) {
    EXPECT_THAT(warnings, HasSubstr(reason));
    EXPECT_THAT(again, HasSubstr(reason));
  }
  EXPECT_THAT(run_moebench({"import", scratch.path("in"), "--out", run}).err,
              HasSubstr("never overwritten"));
}

/// Each size, with the last eight words of its row, read in the simplest way.
std::vector<Words> plain_rows(const std::string& log) {
  std::vector<Words> rows;
  std::string joined;
  for (const std::string& line : split(log, '\n')) {
    const bool noise = line.find(" NCCL INFO ") != std::string::npos;
    joined += noise ? line.substr(0, line.find("gcn"))
                    : line.substr(line.starts_with("0:") ? 2 : 0) + '\n';
  }
  for (const std::string& line : split(joined, '\n')) {
    Words words = split(line, ' ');
    std::erase(words, "");
    if (words.size() < 11 || !to_integer(words[0])) continue;
    words.erase(words.begin() + 1, words.end() - 8);
    rows.push_back(words);
  }
  return rows;
}

bool rounds_to(const std::string& cell, const std::string& printed) {
  const std::size_t point = printed.find('.');
  const int decimals =
      point == std::string::npos ? 0 : static_cast<int>(printed.size() - point - 1);
  return (printed.find('e') != std::string::npos
              ? fmt::format("{:.1e}", std::stod(cell))
              : fmt::format("{:.{}f}", std::stod(cell), decimals)) == printed;
}

TEST_F(Import, EveryFigureOfTheRealNcclLogsComesBack) {
  SKIP_WITHOUT_DATA();
  std::size_t figures = 0;
  std::vector<std::filesystem::path> files{
      data_path("logs/pairwise/h100-17node-faulty/nccl_N2_G1_cnode2-004_cnode2-006.log")};
  for (const auto& file : std::filesystem::directory_iterator(data_path("logs/nccl-tests")))
    files.push_back(file);
  for (const auto& file : files) {
    const Rows rows = import({file});
    EXPECT_THAT(warnings,
                Not(::testing::ContainsRegex("cannot be read|missing|is not|are not|no known")));
    for (const Words& want : plain_rows(read_text(file, mib))) {
      for (std::size_t half = 0; half < 2 && want[0] != "0"; ++half, ++figures) {
        const Rows same =
            where(rows, {{"size_bytes", want[0]}, {"in_place", std::to_string(half)}});
        EXPECT_TRUE(std::any_of(same.begin(), same.end(),
                                [&](const Row& row) {
                                  return rounds_to(row.at("median_us"), want[1 + 4 * half]) &&
                                         rounds_to(row.at("algbw_GBs"), want[2 + 4 * half]) &&
                                         rounds_to(row.at("busbw_GBs"), want[3 + 4 * half]);
                                }))
            << file << ": " << join(want, " ");
      }
    }
  }
  EXPECT_GT(figures, 1000U);
  for (const char* op :
       {"allgather", "allreduce", "alltoall", "broadcast", "reduce", "reducescatter"}) {
    const std::string log =
        read_text(data_path(fmt::format("logs/nccl-tests/old-superbench-a100-{}.log", op)), mib);
    EXPECT_EQ(import_text(log)[0].at("op"),
              op == std::string("reducescatter") ? "reduce_scatter" : op);
  }
  EXPECT_EQ(import({data_path("logs/nccl-tests/srun-label-aws-a.log")})[0].at("ranks"), "16");
}

TEST_F(Import, EveryRowOfTheRealOsuLogsIsACase) {
  SKIP_WITHOUT_DATA();
  std::size_t lines = 0;
  for (const auto& file : std::filesystem::directory_iterator(data_path("logs/osu"))) {
    for (const std::string& line : split(read_text(file, mib), '\n'))
      lines += to_integer(trim(line).substr(0, 1)) ? 1 : 0;
  }
  const Rows rows = import({data_path("logs/osu")});
  // The two rows of osu_iallreduce are three cases each.
  EXPECT_EQ(where(rows, {{"status", "ok"}, {"samples", "1"}}).size(), lines + 4);
  EXPECT_THAT(warnings, Not(HasSubstr("not imported")));
  EXPECT_NEAR(
      number(only(rows, {{"op", "copy"}, {"backend", "cuda-mpi"}, {"size_bytes", "4194304"}}),
             "algbw_GBs"),
      23.98954, 1e-6);
}

TEST_F(Import, TheRealPairwiseLogsGetTheirDiagnosis) {
  SKIP_WITHOUT_DATA();
  import({data_path("logs/pairwise/h100-10node-healthy")});
  EXPECT_TRUE(table("health/findings.csv").empty());
  import({data_path("logs/pairwise/h100-17node-faulty")});
  const Rows findings = table("health/findings.csv");
  EXPECT_EQ(findings.size(), 13U);
  EXPECT_EQ(where(findings, {{"kind", "slow_link"}}).size(), 8U);
  EXPECT_EQ(where(findings, {{"kind", "failed_link"}}).size(), 5U);
  EXPECT_THAT(only(findings, {{"subject", "cnode2-003"}, {"peer", "cnode2-008"}}).at("detail"),
              HasSubstr("share cnode2-008"));
  const std::string summary = text("summary.md");
  EXPECT_LE(std::ranges::count(summary, '\n'), 150);
  EXPECT_THAT(summary, HasSubstr("NodeName='cnode2-[002,004,008,011,013,016]' State=DRAIN"));
  EXPECT_EQ(where(table("health/nodes.csv"), {{"verdict", "good"}}).size(), 9U);
}

}  // namespace
}  // namespace moebench::test
