#include "imported.hpp"

// Logs as people paste, cut and collect them.
namespace moebench::test {
namespace {

std::string nccl_log(const std::string& name) { return sample("nccl_log/" + name + ".log"); }
std::string osu_log(const std::string& name) { return sample("osu_log/" + name + ".txt"); }

/// "{}" in the prefix stands for the line's number.
std::string with_prefix(const std::string& text, const std::string& prefix) {
  std::string result;
  int number = 0;
  for (const std::string& line : split(text, '\n'))
    result += fmt::format(fmt::runtime(prefix), ++number) + line + '\n';
  return result;
}

std::string from_line(const std::string& text, std::string_view part) {
  return text.substr(text.rfind('\n', text.find(part)) + 1);
}

/// What every row says of the call.
std::string call_of(const Rows& rows) {
  std::set<std::string> calls;
  for (const Row& row : rows)
    calls.insert(
        join(Words{row.at("op"), row.at("ranks"), row.at("nodes"), row.at("status")}, " "));
  return join(Words(calls.begin(), calls.end()), "; ");
}

double gib_figure(const Rows& rows, const std::string& column, const std::string& in_place = "0") {
  return number(only(rows, {{"size_bytes", "1073741824"}, {"in_place", in_place}}), column);
}

TEST_F(Import, AnyPrefixAndALostHashChangeNothing) {
  for (const std::string& log : {nccl_log("named"), osu_log("suite")}) {
    const Rows clean = import_text(log);
    const auto warning_count = std::ranges::count(warnings, '\n');
    const std::string bare = replaced("\n" + log, "\n#", "\n");
    Words forms{bare, replaced(log, " ", "\u00a0"), replaced("\n" + log, "\n#", "\n\\#"),
                "```\n" + log + "```\n", with_prefix(bare, "[default0]:")};
    for (const char* prefix :
         {"[default0]:", "2026-03-01T10:00:00.{}Z stdout F ", "worker-1  | ", "> ", "# ", "{}\t",
          "(head, rank=0, pid=77) ", "[Sun Mar  1 10:00:{:02} 2026] ", "#12 {}.5 ",
          "INFO run.py:{}] ", "logs/job_7.out:", "0: "})
      forms.push_back(with_prefix(log, prefix));
    for (const std::string& form : forms) {
      EXPECT_EQ(import_text(form), clean) << form.substr(0, 300);
      EXPECT_EQ(std::ranges::count(warnings, '\n'), warning_count) << warnings;
    }
  }
}

TEST_F(Import, MpichLabelsEachPartOfARow) {
  const Rows clean = import_text(nccl_log("named"));
  EXPECT_EQ(import_text(replaced(with_prefix(nccl_log("named"), "[0] "), " -1 ", " -1[0] ")),
            clean);
}

TEST_F(Import, ATableAloneTellsItsCall) {
  const std::string log = nccl_log("ranks_skipped");
  const std::string table = log.substr(0, log.find("# Out of"));
  const std::string rows = from_line(table, "268435456");
  for (const std::string& part : {from_line(table, "count"), rows, with_prefix(rows, "step {} ")}) {
    const Rows read = import_text(part);
    EXPECT_EQ(call_of(read), "allreduce 16 0 incomplete") << part;
    EXPECT_EQ(gib_figure(read, "median_us", "1"), 5120);
  }
  EXPECT_EQ(where(import_text(rows + rows), {{"repeat", "2"}}).size(), 4U);
}

TEST_F(Import, OldLogsLeftARanksOwnShareOutOfAlgbw) {
  const std::string gather = nccl_log("old_allgather");
  for (const auto& [log, op] :
       {std::pair(gather, "allgather"), std::pair(nccl_log("old_reduce_scatter"), "reduce_scatter"),
        std::pair("# Collective test starting: hypercube_perf\n" + gather, "hypercube")}) {
    const Rows rows = import_text(log);
    EXPECT_EQ(warnings, "");
    EXPECT_EQ(call_of(rows), fmt::format("{} 4 1 ok", op));
    for (const Row& row : rows) EXPECT_NEAR(number(row, "busbw_GBs"), 50.3316, 1e-4);
  }
}

TEST_F(Import, TheOldestLogsCountMilliseconds) {
  const Rows rows = import_text(
      "#  bytes  N  type  op  time  algbw  busbw  res  time  algbw  busbw  res\n"
      " 8000000 2000000 float sum 2.000 4.00 6.00 1e-07 4.000 2.00 3.00 1e-07\n"
      " Out of bounds values : 0 OK\n");
  EXPECT_EQ(call_of(rows), "allreduce 4 0 ok");
  EXPECT_EQ(number(only(rows, {{"in_place", "0"}}), "median_us"), 2000);
}

TEST_F(Import, AShortenedListOfDevicesIsNotTheRankCount) {
  const std::string skipped = nccl_log("ranks_skipped"), last = nccl_log("last_rank_only");
  EXPECT_NEAR(gib_figure(import_text(skipped), "busbw_GBs"), 402.65, 0.005);
  EXPECT_EQ(call_of(table("summary.csv")), "allreduce 16 2 ok");
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(call_of(import_text(last)), "allreduce 32 0 ok");
  EXPECT_EQ(call_of(import_text(last, {"--nodes", "4"})), "allreduce 32 4 ok");
  const std::string first = replaced(last, "Rank 31", "Rank 0");
  EXPECT_EQ(call_of(import_text(first)), "allreduce 32 0 ok");

  const auto of_1440 = [](const std::string& log) {
    return replaced(replaced(log, "416.07", "429.20"), "406.32", "419.14");
  };
  EXPECT_EQ(call_of(import_text(of_1440(replaced(last, "Rank 31", "Rank 1439")))),
            "allreduce 1440 0 ok");
  EXPECT_EQ(call_of(import_text(of_1440(first))), "allreduce 0 0 ok");
  EXPECT_THAT(warnings, HasSubstr("give --ranks"));
  EXPECT_EQ(call_of(import_text(of_1440(first), {"--ranks", "1440"})), "allreduce 1440 0 ok");
}

TEST_F(Import, AnOptionBeatsAnInferenceOrIsAnError) {
  EXPECT_EQ(call_of(import_text(nccl_log("old_allgather"), {"--op", "alltoall"})),
            "alltoall 4 1 ok");
  EXPECT_THAT(warnings, HasSubstr("look like allgather's"));
  EXPECT_EQ(call_of(import_text(nccl_log("last_rank_only"), {"--ranks", "64"})),
            "allreduce 64 0 ok");
  EXPECT_THAT(warnings, HasSubstr("not those of allreduce on 64 ranks"));
  const std::string log = put("named.log", nccl_log("named"));
  EXPECT_EQ(import({log, "--ranks", "2", "--nodes", "2", "--op", "all_gather"}).size(), 6U);
  for (const Words& option : {Words{"--ranks", "8"}, {"--nodes", "1"}, {"--op", "reduce"}}) {
    const Outcome outcome = attempt(Words{log} + option);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(join(option, " ") + " has no effect, since the logs"));
  }
}

TEST_F(Import, NumbersOutsideATableAreReadOrNamed) {
  const Rows rows = import_text(nccl_log("rows_after_footer"));
  EXPECT_EQ(gib_figure(where(rows, {{"status", "ok"}}), "median_us"), 5000);
  EXPECT_EQ(gib_figure(where(rows, {{"status", "incomplete"}}), "median_us"), 8000);
  EXPECT_EQ(import_text(nccl_log("named") + "1 2.5 3.5\n4 5.5 6.5\n").size(), 6U);
  EXPECT_THAT(warnings, ::testing::ContainsRegex("line 19: these numbers .* \\(2 lines in all"));

  const std::string log = osu_log("text_after_table");
  EXPECT_EQ(call_of(import_text(log + "0\n")), "copy 2 0 ok");
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(import_text(log + "4711 3.50\n").size(), 2U);
  EXPECT_THAT(warnings, HasSubstr("line 9: these numbers"));
  EXPECT_EQ(import_text(log + std::string(100, '\0')).size(), 2U);
  EXPECT_THAT(warnings, HasSubstr("line 9: the file has NULs"));
}

TEST_F(Import, TasksThatEachRanAsRankZeroAreNamed) {
  const Rows rows = import_text(nccl_log("every_task_rank0"));
  EXPECT_THAT(warnings, HasSubstr("2 tasks each ran as rank 0 of 1, on node01 and node02"));
  EXPECT_EQ(call_of(rows), "allreduce 1 1 ok");
  EXPECT_EQ(where(rows, {{"samples", "2"}}).size(), 4U);
  EXPECT_EQ(number(only(rows, {{"size_bytes", "2147483648"}, {"in_place", "0"}}), "median_us"),
            1620);
  // A test that hung is not one of them.
  const std::string log = nccl_log("named");
  EXPECT_EQ(call_of(import_text(log.substr(0, log.find("     1048576  ")) + log)),
            "allgather 2 2 incomplete; allgather 2 2 ok");
}

TEST_F(Import, RowsThatDifferOnlyInAnIgnoredColumnAreSamplesOfOneCase) {
  const std::string rows =
      "8000 2000 float sum -1 2.0 4.00 6.00 0 2.0 4.00 6.00 0\n"
      "8000 2000 float sum 2 2.0 4.00 6.00 0 2.0 4.00 6.00 0\n";
  EXPECT_EQ(where(import_text(rows), {{"op", "allreduce"}, {"samples", "2"}}).size(), 2U);
}

TEST_F(Import, ATableMayHaveOnePlacement) {
  for (const auto& [name, in_place] : {std::pair("one_placement", "0"), {"in_place_only", "1"}}) {
    const Rows rows = import_text(nccl_log(name));
    EXPECT_EQ(warnings, "");
    EXPECT_EQ(call_of(rows), "allreduce 4 1 ok");
    EXPECT_EQ(rows.size(), 2U);
    EXPECT_NEAR(gib_figure(rows, "busbw_GBs", in_place), 322.12, 0.005);
  }
}

TEST_F(Import, NcclTestsJsonHasTheCasesOfItsText) {
  const std::string json = sample("nccl_json/allreduce.json");
  const Rows rows = import_text(json);
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(call_of(rows), "allreduce 2 1 ok");
  EXPECT_EQ(gib_figure(where(rows, {{"graph", "0"}, {"redop", "sum"}}), "median_us", "1"), 5120);
  EXPECT_EQ(import_text("```json\n" + json + "\n```\n"), rows);
  EXPECT_EQ(only(import_text(replaced(json, "5120.0", "null")), {{"in_place", "1"}}).at("status"),
            "incomplete");
  const std::string wide = replaced(
      replaced(replaced(json, "\"ngpus\": 1", "\"ngpus\": 4"), "\"rank\": 1", "\"rank\": 4"),
      "\"nwrong\": 0.0", "\"nwrong\": 3.0");
  EXPECT_EQ(call_of(import_text(
                replaced(replaced(wide, "\"bus_bw\": 214.7483648", "\"bus_bw\": 375.8096384"),
                         "\"bus_bw\": 209.7152", "\"bus_bw\": 367.0016"))),
            "allreduce 8 1 wrong");
  EXPECT_THAT(refusal_of(put("cut.json", json.substr(0, json.find("in_place")))),
              HasSubstr("cut.json, line"));
}

TEST_F(Import, OsuBuffersOnADeviceMakeAGpuRun) {
  const std::string log = osu_log("multi_lat_device");
  EXPECT_EQ(number(only(import_text(log), {{"backend", "cuda-mpi"}, {"size_bytes", "1024"}}),
                   "median_us"),
            4.25);
  EXPECT_EQ(where(import_text(replaced(log, "DEVICE (D) and", "HOST (H) and")),
                  {{"backend", "cuda-mpi"}, {"buffers", "HD"}})
                .size(),
            2U);
  EXPECT_EQ(import_text(replaced(log, "DEVICE (D)", "HOST (H)"))[0].at("backend"), "mpi");
  EXPECT_EQ(import_text("+ srun osu_mbw_mr -d cuda D D\n"
                        "# OSU MPI Multiple Bandwidth / Message Rate Test v7.4\n"
                        "# Size MB/s Messages/s\n1 2.00 2000000.00\n")[0]
                .at("backend"),
            "cuda-mpi");
}

TEST_F(Import, OsuSpellsItsHeadingsInSeveralWays) {
  const Rows barrier = import_text(osu_log("ibarrier"), {"--ranks", "8"});
  EXPECT_EQ(call_of(barrier), "overlap 8 0 ok");
  EXPECT_EQ(number(only(barrier, {{"mode", "barrier_alone"}}), "median_us"), 20);
  const Rows broadcast = import_text(osu_log("ibcast"), {"--ranks", "8"});
  EXPECT_EQ(number(only(broadcast, {{"mode", "together"}, {"size_bytes", "2048"}}), "median_us"),
            18);

  const std::string untitled = "# Size  Avg Latency(us)\n4  4.18\n";
  EXPECT_THAT(refusal_of(put("untitled", untitled)), HasSubstr("give --op"));
  EXPECT_EQ(call_of(import_text(untitled, {"--op", "bcast", "--ranks", "4"})), "broadcast 4 0 ok");
}

}  // namespace
}  // namespace moebench::test
