#include <cmath>
#include <functional>

#include "imported.hpp"

namespace moebench::test {
namespace {

class ImportTool : public Import {
 protected:
  Row only_case(const Row& wanted) const { return only(table("summary.csv"), wanted); }
  double time_of(const Row& wanted) const { return number(only_case(wanted), "median_us"); }
  /// To the digits that the logs print.
  double rate_of(const Row& wanted) const {
    return std::round(100 * number(only_case(wanted), "busbw_GBs")) / 100;
  }
  Rows findings() const { return table("health/findings.csv"); }
};

std::string matrix_log(int gpus, const std::function<double(int, int)>& rate) {
  std::string text = "Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)\n D\\D";
  for (int column = 0; column < gpus; ++column) text += fmt::format(" {}", column);
  for (int row = 0; row < gpus; ++row) {
    text += fmt::format("\n{}", row);
    for (int column = 0; column < gpus; ++column) {
      const double noise = 1 + 0.005 * ((3 * row + column) % 5);
      text += fmt::format(" {:.2f}", row == column ? 1500 : noise * rate(row, column));
    }
  }
  return text + '\n';
}

TEST_F(ImportTool, EveryFormatReadsTheSameBehindAPrefix) {
  for (const char* name : {"imb_log/mpi1.txt", "deepep_log/low_latency.log",
                           "nvbandwidth_log/text.log", "p2p_sample_log/two_gpus.log"}) {
    const Rows clean = import_text(sample(name));
    for (const std::string prefix : {"> ", "[1,0]<stdout>:", "2026-03-01T10:00:00Z stdout F "}) {
      EXPECT_EQ(import_text(replaced("\n" + sample(name), "\n", "\n" + prefix)), clean)
          << name << prefix;
    }
  }
}

TEST_F(ImportTool, ImbGivesTheSlowestRanksTimeAtTheWholeSize) {
  import_text(sample("imb_log/mpi1.txt"), {"--nodes", "2"});
  const Row gathered{{"op", "allgather"}, {"size_bytes", "4000"}, {"ranks", "4"},
                     {"nodes", "2"},      {"dtype", "uint8"},     {"in_place", "0"}};
  EXPECT_EQ(time_of(gathered), 6);
  EXPECT_EQ(rate_of(gathered), 0.5);
  EXPECT_EQ(only_case({{"size_bytes", "8000"}}).at("status"), "skipped");
  EXPECT_EQ(time_of({{"op", "reduce_scatter"}, {"size_bytes", "1024"}, {"dtype", "fp64"}}), 9);
  EXPECT_EQ(only_case({{"size_bytes", "2048"}}).at("status"), "wrong");
  EXPECT_EQ(time_of({{"op", "barrier"}}), 3);
  EXPECT_EQ(time_of({{"op", "latency"}, {"size_bytes", "8"}, {"nodes", "0"}}), 2);
  EXPECT_EQ(rate_of({{"pattern", "pairs_across_halves"}}), 4);
  EXPECT_THAT(warnings, AllOf(HasSubstr("line 13: moebench has no cases like IMB's Exchange"),
                              HasSubstr("line 22: IMB skipped this size: time-out")));
}

TEST_F(ImportTool, ImbKeepsGroupsAndOverlapApart) {
  import_text(sample("imb_log/groups.txt"));
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(time_of({{"op", "broadcast"}, {"ranks", "2"}, {"group", "1"}}), 4);
  EXPECT_EQ(time_of({{"mode", "allreduce_alone"}}), 10);
  EXPECT_EQ(time_of({{"mode", "compute_alone"}}), 11);
  EXPECT_EQ(time_of({{"mode", "together"}}), 15);
}

TEST_F(ImportTool, ImbOnGpusIsNotTakenForTheHost) {
  const std::string log = replaced(sample("imb_log/mpi1.txt"), "MPI-1 part", "MPI-1 part (GPU)");
  EXPECT_TRUE(where(import_text(log), {{"backend", "mpi"}}).empty());
  const std::string on_host = replaced(log, "(GPU)", "(GPU)\n# IMB-MPI1-GPU -mem_alloc_type cpu");
  EXPECT_TRUE(where(import_text(on_host), {{"backend", "cuda-mpi"}}).empty());
}

TEST_F(ImportTool, AnImbTableWithoutItsTitleNeedsTheOperation) {
  const std::string bare =
      "#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n8 9 1.0 3.0 2.0\n";
  EXPECT_THAT(refusal_of(put("bare", bare)),
              HasSubstr("line 1: the table has no title; give --op"));
  import_text(bare + "16 9 1.0\n", {"--op", "alltoall", "--ranks", "4"});
  EXPECT_EQ(time_of({{"op", "alltoall"}, {"size_bytes", "32"}}), 3);
  EXPECT_THAT(warnings, HasSubstr("line 3"));
}

TEST_F(ImportTool, DeepEpsLowLatencyTestGivesTheSlowestRank) {
  const std::string log = sample("deepep_log/low_latency.log");
  const Row workload{{"backend", "deepep"}, {"ranks", "2"},     {"dtype", "fp8"},
                     {"tokens", "128"},     {"hidden", "7168"}, {"experts", "256"}};
  EXPECT_EQ(where(import_text(log), workload).size(), 3U);
  EXPECT_EQ(time_of({{"op", "dispatch"}, {"size_bytes", "7569408"}, {"slowest_rank", "1"}}), 190);
  EXPECT_EQ(time_of({{"op", "combine"}, {"size_bytes", "14680064"}}), 310);
  EXPECT_EQ(time_of({{"op", "roundtrip"}, {"size_bytes", "22249472"}}), 505);
  EXPECT_THAT(warnings, AllOf(HasSubstr("--hidden 7168"), HasSubstr("line 6: moebench has no")));
  EXPECT_EQ(only(table("moe/deepep/dispatch_perf_summary.csv"), {}).at("DataSize/B"), "7340032");

  import_text(log, {"--hidden", "3584", "--ranks", "16"});
  EXPECT_EQ(time_of({{"op", "dispatch"}, {"tokens", "254"}, {"ranks", "16"}}), 190);
  EXPECT_THAT(warnings, HasSubstr("2 of 16 ranks"));
  EXPECT_EQ(where(import_text(log + log), {{"repeat", "2"}}).size(), 3U);
  const std::string roundtrips = log.substr(0, log.find("\n\n") + 1);
  EXPECT_EQ(where(import_text(roundtrips + log), {{"op", "roundtrip"}}).size(), 2U);
}

TEST_F(ImportTool, DeepEpsNormalTestsTellTheirRanksByTheirBytes) {
  const std::string log = sample("deepep_log/intranode.log");
  EXPECT_EQ(where(import_text(log), {{"ranks", "4"}, {"nodes", "1"}, {"layout", "rank"}}).size(),
            3U);
  EXPECT_EQ(time_of({{"dtype", "fp8"}, {"size_bytes", std::to_string(2048 * 4 * 4224)}}), 100);
  EXPECT_EQ(time_of({{"op", "combine"}, {"dtype", "bf16"}}), 250);
  EXPECT_EQ(attempt({put("told", log), "--hidden", "7168"}).status, 2);

  import_text(sample("deepep_log/internode.log"));
  EXPECT_EQ(time_of({{"op", "dispatch"}, {"ranks", "16"}, {"nodes", "2"}}), 1250);
  EXPECT_EQ(time_of({{"op", "combine"}}), 2400);
}

TEST_F(ImportTool, DeepEpsOldLinesGetTheTimeOfTheirRate) {
  import_text(
      "[tuning] Best combine: SMs 24, NVL chunk 2, RDMA chunk 16: 48.76 GB/s (RDMA), "
      "159.61 GB/s (NVL)\n[tuning] SMs 24, NVL chunk 4: 240.12 GB/s (NVL)\n");
  EXPECT_NEAR(time_of({{"ranks", "16"}}), 2400, 2);
  EXPECT_THAT(warnings, AllOf(HasSubstr("only rates"), HasSubstr("line 2: these tuning trials")));
}

TEST_F(ImportTool, NvbandwidthsCellsFollowTheDataAndNotTheArrow) {
  const std::string log = sample("nvbandwidth_log/text.log");
  const Rows rows = import_text(log);
  const auto from_0_to_1 = [&](const char* route, const char* mode) {
    return rate_of({{"src", "0"}, {"dst", "1"}, {"route", route}, {"mode", mode}});
  };
  EXPECT_EQ(
      where(rows,
            {{"backend", "ipc"}, {"ranks", "2"}, {"size_bytes", "536870912"}, {"node", "gpu07"}}),
      rows);
  EXPECT_EQ(from_0_to_1("engine", ""), 390);
  EXPECT_EQ(from_0_to_1("engine", "read"), 360);
  EXPECT_EQ(from_0_to_1("kernel", "both ways"), 351);
  EXPECT_EQ(from_0_to_1("kernel", "both ways summed"), 700);
  EXPECT_EQ(rate_of({{"pattern", "bidirectional_0_1"}}), 700);
  EXPECT_EQ(rate_of({{"pattern", "fanin_to_1"}}), 386);
  EXPECT_EQ(rate_of({{"route", "host_to_device"}, {"src", ""}, {"dst", "1"}}), 50);
  EXPECT_THAT(warnings, AllOf(HasSubstr("--size"), HasSubstr("line 46: moebench has no cases")));
  EXPECT_EQ(table("p2p/ipc/pair_summary.csv").size(), 2U);

  EXPECT_EQ(import_text(replaced(log, "v0.8", "v0.6"))[0].at("size_bytes"), "67108864");
  EXPECT_EQ(import_text("$ ./nvbandwidth -b 2\n" + log)[0].at("size_bytes"), "2097152");
  EXPECT_EQ(import_text(log, {"--size", "1M"})[0].at("size_bytes"), "1048576");
  EXPECT_EQ(from_0_to_1("engine", ""), 390);
}

TEST_F(ImportTool, NvbandwidthsJsonHasThreeMatricesInOneList) {
  import_text(sample("nvbandwidth_log/output.json"), {"--size", "64M"});
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(rate_of({{"src", "1"}, {"mode", ""}, {"node", "gpu08"}}), 25);
  EXPECT_EQ(rate_of({{"src", "1"}, {"mode", "both ways"}}), 21);
  EXPECT_EQ(rate_of({{"src", "1"}, {"mode", "both ways summed"}}), 46);
}

TEST_F(ImportTool, NvbandwidthsExcerptsAndFailuresAreNamed) {
  import_text(
      "memcpy SM GPU(row) -> GPU(column) bandwidth (GB/s)\n0 1\n0 0.00 26.00\n1 25.00 0.00\n");
  EXPECT_EQ(rate_of({{"src", "1"}, {"route", "kernel"}, {"mode", "read"}}), 26);
  EXPECT_THAT(warnings, HasSubstr("taken for device_to_device_memcpy_read_sm"));
  const Rows failed = import_text(
      "Running device_to_device_memcpy_read_ce.\n Invalid value when checking the pattern at "
      "0x1\n");
  EXPECT_EQ(only(failed, {}).at("status"), "wrong");
}

TEST_F(ImportTool, TheCudaSampleKeepsStagedCopiesApart) {
  const std::string log = sample("p2p_sample_log/two_gpus.log");
  import_text(log);
  EXPECT_EQ(rate_of({{"op", "copy"}, {"src", "0"}, {"mode", ""}, {"size_bytes", "160000000"}}),
            270);
  EXPECT_EQ(rate_of({{"src", "1"}, {"mode", "staged"}}), 16);
  EXPECT_EQ(rate_of({{"pattern", "bidirectional_0_1"}}), 520);
  EXPECT_EQ(time_of({{"op", "latency"}, {"src", "1"}}), 3.5);
  EXPECT_THAT(warnings, HasSubstr("line 25: moebench has no cases for the CPU's"));
  import_text(replaced(log, "Bandwidth (P2P Writes)", "Bandwidth"));
  EXPECT_EQ(rate_of({{"op", "copy"}, {"src", "0"}, {"mode", ""}, {"size_bytes", "40000000"}}), 260);
}

TEST_F(ImportTool, ACutCellIsNoRate) {
  const std::string log = sample("nvbandwidth_log/text.log");
  const Rows rows = import_text(log.substr(0, log.find("386.00") + 2));
  EXPECT_TRUE(where(rows, {{"pattern", "fanin_to_1"}}).empty());
  EXPECT_THAT(warnings, HasSubstr("all_to_one_write_ce has no results"));
  EXPECT_TRUE(
      where(import_text(log.substr(0, log.find("370.00") + 1)), {{"mode", "read"}}).empty());
}

TEST_F(ImportTool, ASlowLinkOrGpuInAMatrixIsFound) {
  import_text(matrix_log(8, [](int from, int to) { return from == 5 && to == 2 ? 280 : 370; }));
  only(findings(), {{"kind", "slow_link"}, {"subject", "rank 2"}, {"peer", "rank 5"}});
  EXPECT_EQ(findings().size(), 1U);
  EXPECT_THAT(text("summary.md"), Not(HasSubstr("scontrol update")));
  for (const int gpus : {4, 8}) {
    import_text(
        matrix_log(gpus, [](int from, int to) { return from == 3 || to == 3 ? 180 : 370; }));
    EXPECT_EQ(only(findings(), {}).at("subject"), "rank 3");
  }
}

TEST_F(ImportTool, WiringIsNoFault) {
  const auto bridged = [](int from, int to) {
    return from / 2 == to / 2 ? 270.0 : from / 4 == to / 4 ? 25.0 : 18.0;
  };
  const auto mesh = [](int from, int to) { return (from ^ to) == 7 ? 10 : 48; };
  for (const std::string& log :
       {matrix_log(8, bridged), matrix_log(3, bridged), matrix_log(8, mesh)}) {
    import_text(log);
    EXPECT_TRUE(findings().empty()) << log;
  }
  import_text(
      matrix_log(8, [&](int from, int to) { return from + to == 1 ? 130 : bridged(from, to); }));
  EXPECT_NEAR(number(only(findings(), {}), "expected_GBs"), 270, 6);
}

TEST_F(ImportTool, AFolderOfMatricesNamesTheNodeToDrain) {
  for (const std::string host : {"gpu01", "gpu02", "gpu03"}) {
    const std::string log = replaced(sample("nvbandwidth_log/text.log"), "gpu07", host);
    put(host + ".log", host == "gpu02" ? replaced(log, "380.00", "190.00") : log);
  }
  import_folder();
  EXPECT_EQ(only(table("health/nodes.csv"), {{"verdict", "drain"}}).at("node"), "gpu02");
  EXPECT_EQ(where(table("health/nodes.csv"), {{"verdict", "good"}}).size(), 2U);
}

TEST_F(ImportTool, TheTwoMatrixToolsCompare) {
  const Outcome outcome = run_moebench({"compare", put("a", sample("nvbandwidth_log/text.log")),
                                        put("b", sample("p2p_sample_log/two_gpus.log")), "--size",
                                        "256M", "--out", scratch.path("both")});
  const Row row = only(read_csv(scratch.path("both") + "/compare.csv"),
                       {{"op", "copy"}, {"src", "0"}, {"dst", "1"}, {"mode", ""}});
  EXPECT_NEAR(number(row, "ratio"), 390.0 / 270, 0.001) << outcome.err;
}

}  // namespace
}  // namespace moebench::test
