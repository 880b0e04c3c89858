#include <numeric>

#include "support/runs.hpp"

namespace moebench::test {
namespace {

CaseKey allreduce(const std::string& backend, std::uint64_t size) {
  return {"coll", "allreduce", backend, 0, 1, "fp32", size, {{"redop", "sum"}}};
}

void add_on_both(MadeRun& run, const CaseKey& key, double time_us) {
  for (const int rank : {0, 1}) run.add(rank, key, 2, {time_us}).facts["bus_factor"] = 1;
}

TEST(Report, ASampleTakesItsSlowestRank) {
  MadeRun run(2);
  run.add(0, allreduce("mpi", 8000), 2, {1, 9, 1, 1, 1, 1, 1, 1}).facts = {{"floor_us", 1},
                                                                           {"bus_factor", 1.5}};
  run.add(1, allreduce("mpi", 8000), 2, {2, 2, 4, 4, 4, 5, 5, 7}).facts = {{"floor_us", 0.9}};
  std::vector<double> many(100);
  std::iota(many.begin(), many.end(), 1);
  run.add(0, allreduce("shm", 8), 1, many);
  EXPECT_EQ(run.report().status, ExitStatus::success);
  EXPECT_THAT(
      run.text("summary.csv"),
      testing::StartsWith(
          "benchmark,op,backend,status,ranks,nodes,dtype,size_bytes,samples,median_us,ci_low_us,"
          "ci_high_us,min_us,p95_us,p99_us,cv_percent,algbw_GBs,busbw_GBs,limit_percent,slowest_"
          "rank,"
          "note,tokens,hidden,experts,topk,routing,redundant_experts,redop,in_place,root,group,src,"
          "dst,"
          "pattern,numa,mode,blocking,cache,graph,shape,"));
  EXPECT_THAT(
      run.text("summary.csv"),
      HasSubstr("\ncoll,allreduce,mpi,ok,2,1,fp32,8000,8,4.500000,2.000000,9.000000,2.000000,"
                "9.000000,,40.000000,1.777778,2.666667,22.222222,1,,,,,,,,sum,"));
  EXPECT_EQ(only(run.table("summary.csv"), {{"backend", "shm"}}).at("p99_us"), "99.000000");
}

TEST(Report, SaysWhereTheFasterRouteChangesAndCallsNoNoiseAWin) {
  MadeRun run(1);
  const auto add = [&](const char* backend, int tokens, double alltoall_us, double allgather_us,
                       double spread_us = 0, std::size_t samples = 8) {
    for (const auto& [route, time_us] :
         {std::pair("alltoall", alltoall_us), {"allgather", allgather_us}}) {
      std::vector<double> times(samples, time_us - spread_us);
      std::fill_n(times.begin(), samples / 2, time_us + spread_us);
      run.add(0,
              {"moe",
               "roundtrip",
               backend,
               0,
               1,
               "bf16",
               1,
               {{"tokens", std::to_string(tokens)},
                {"hidden", "64"},
                {"experts", "8"},
                {"topk", "2"},
                {"routing", "gate"},
                {"route", route}}},
              1, times);
    }
  };
  add("mpi", 128, 50, 90);
  add("mpi", 1, 10, 5);
  add("mpi", 4, 12, 8);
  add("mpi", 16, 20, 20.5);
  add("shm", 1, 1, 2);
  add("shm", 4, 2, 4);
  add("nccl", 1, 10, 14, 3);
  add("ipc", 1, 10, 20, 0, 4);
  run.report();
  const std::string text = run.text("summary.md");
  const auto expect = [&](const char* backend, const char* finding) {
    EXPECT_THAT(text, HasSubstr(fmt::format("{} roundtrip, hidden 64, top-2 of 8, bf16, gate: {}\n",
                                            backend, finding)));
  };
  expect(
      "mpi",
      "allgather is faster at 1 to 4 tokens; neither is clearly faster at 16 tokens; alltoall is "
      "faster at 128 tokens. The faster one changes between 4 and 128 tokens.");
  expect("shm", "alltoall is faster at every count from 1 to 4 tokens.");
  expect("nccl", "neither is clearly faster at 1 token.");
  expect("ipc", "neither is clearly faster at 1 token.");
}

TEST(Report, ASweepOfBlocksShowsEachAndTheOtherTablesTheMost) {
  MadeRun run(2);
  run.ranks[0].environment["choice.ipc.fallback.multimem"] = "its self-check failed";
  for (const auto& [blocks, time_us] : {std::pair("8", 40), {"16", 21}, {"32", 20}}) {
    CaseKey key = allreduce("ipc", 1024);
    key.axes[keys::blocks] = blocks;
    add_on_both(run, key, time_us);
  }
  run.report();
  EXPECT_THAT(
      run.text("summary.md"),
      AllOf(HasSubstr("| ipc | 40 us | 21 us | 20 us | 16 |"), HasSubstr("| ipc | 20 us | 1 KiB |"),
            HasSubstr("ipc fell back from multimem: its self-check failed.")));
}

TEST(Report, AnMoeRatioCountsLaunchingOnBothSidesOrNeither) {
  MadeRun run(1);
  run.add(0, {"moe", "roundtrip", "nccl"}, 1, {120});
  run.add(0, {"moe", "roundtrip", "ipc"}, 1, {30}).series[keys::launch_us].values = {10};
  EXPECT_THAT(run.report().text, AllOf(HasSubstr("3.00x"), HasSubstr("the ratios add that")));
}

TEST(Report, WrongOutranksIncompleteAndTextStaysText) {
  MadeRun run(2);
  for (const std::uint64_t size : {8, 16, 32}) add_on_both(run, allreduce("mpi", size), 1);
  run.ranks[1].cases[1].status = Status::incomplete;
  EXPECT_EQ(run.report().status, ExitStatus::unfinished);
  EXPECT_EQ(only(run.table("summary.csv"), {{"status", "incomplete"}}).at("median_us"), "");
  run.ranks[1].cases[2].status = Status::wrong;
  run.ranks[1].cases[2].note = "=1+1, <b>|";
  EXPECT_EQ(run.report().status, ExitStatus::verdict_failed);
  EXPECT_EQ(only(run.table("summary.csv"), {{"status", "wrong"}}).at("note"), "'=1+1, <b>|");
  EXPECT_THAT(
      run.text("summary.md"),
      AllOf(HasSubstr("WRONG DATA: 1 case wrong, 1 incomplete and 1 ok"), HasSubstr("\\<b\\>\\|")));
}

TEST(Report, MissingAndForeignRanksAreNamed) {
  MadeRun run(4);
  for (const int rank : {0, 1, 2, 3}) run.add(rank, allreduce("mpi", 8), 4, {1});
  run.add(0, allreduce("mpi", 16), 1, {1});
  run.ranks[3].environment["run_id"] = "b";
  run.store();
  std::filesystem::remove(run.rank_file(2));
  const Report report = run.report_stored();
  EXPECT_EQ(report.status, ExitStatus::unfinished);
  EXPECT_THAT(report.text, AllOf(HasSubstr("rank 3 is from another run"),
                                 HasSubstr("no readable file of rank 2-3")));
  EXPECT_EQ(only(run.table("summary.csv"), {{"status", "ok"}}).at("size_bytes"), "16");
}

TEST(Report, AForeignFirstFileDoesNotDisplaceTheOthers) {
  MadeRun run(3);
  run.ranks[0].environment["run_id"] = "b";
  for (const int rank : {1, 2}) run.add(rank, {"coll", "barrier", "mpi"}, 2, {1});
  const Report report = run.report();
  EXPECT_EQ(report.status, ExitStatus::unfinished);
  EXPECT_THAT(report.text, HasSubstr("rank00000.h5: the file of rank 0 is from another run"));
  EXPECT_EQ(only(run.table("summary.csv"), {}).at("status"), "ok");
}

TEST(Report, ATableThatCannotBeWrittenIsNamedAndTheRestReported) {
  MadeRun run(1);
  run.add(0, {"coll", "barrier", "mpi"}, 1, {1});
  run.scratch.write("run/summary.csv/in the way", "");
  const Report report = run.report();
  EXPECT_EQ(report.status, ExitStatus::unfinished);
  EXPECT_THAT(report.text, AllOf(HasSubstr("1 case passed"), HasSubstr("summary.csv: ")));
  EXPECT_THAT(run.text("summary.md"), HasSubstr("1 case passed"));
}

TEST(Report, CasesFollowThePlanWhicheverRankHasThem) {
  MadeRun run(2);
  for (const int order : {4, 0, 5, 2, 1, 3, 6})
    run.add(order % 2, {"other", std::to_string(order), "mpi"}, 1, {1}).order = order;
  run.report();
  std::string ops;
  for (const Row& row : run.table("summary.csv")) ops += row.at("op");
  EXPECT_EQ(ops, "0123456");
}

TEST(Report, SeveralRunsKeepApartAndNeverReplaceARunsTables) {
  MadeRun first(2), second(2);
  add_on_both(first, allreduce("mpi", 8), 1);
  add_on_both(second, allreduce("mpi", 8), 2);
  first.store();
  second.store();
  const std::vector<std::filesystem::path> both{first.scratch.path("run"),
                                                second.scratch.path("run")};
  write_report(both, first.scratch.path("both"));
  EXPECT_EQ(number(only(read_csv(first.scratch.path("both/summary.csv")), {{"run", "run-2"}}),
                   "median_us"),
            2);
  EXPECT_THAT(refusal([&] { write_report(both, both[0]); }), HasSubstr("holds another run"));
  EXPECT_THAT(refusal([&] { write_report({both[0]}, both[1]); }), HasSubstr("holds another run"));
}

TEST(Report, MoeRunsOfSeveralSizesStandSideBySide) {
  MadeRun large(4, 2), small(2), again(2);
  const auto store = [](MadeRun& run, int nodes, double time_us) {
    const Texts axes{
        {"tokens", "8"}, {"hidden", "64"}, {"topk", "2"}, {"experts", "4"}, {"routing", "uniform"}};
    for (const char* op : {"dispatch", "combine", "roundtrip"}) {
      CaseRecord& one = run.add(0, {"moe", op, "mpi", 0, nodes, "bf16", 2048, axes}, 1, {time_us});
      one.order = static_cast<std::int64_t>(run.ranks[0].cases.size());
    }
    run.store();
    return std::filesystem::path(run.scratch.path("run"));
  };
  const auto two = store(small, 1, 10);
  write_report({store(large, 2, 25), two}, small.scratch.path("sizes"));
  EXPECT_THAT(
      small.scratch.read("sizes/summary.md"),
      HasSubstr("| mpi | 2 | 1 | 10 us |  | run-2 |\n"
                "| 8 x 64, top-2 of 4, bf16, uniform | mpi | 4 | 2 | 25 us | 2.50x | run |\n\n"));
  EXPECT_THAT(small.scratch.read("sizes/summary.md"), HasSubstr("by rank count"));
  EXPECT_THAT(write_report({two, store(again, 1, 11)}, small.scratch.path("same")).text,
              Not(HasSubstr("by rank count")));
}

TEST(Report, AnEarlierReportsTablesGoAndOtherFilesStay) {
  MadeRun run(2);
  add_on_both(run, allreduce("mpi", 8), 1);
  const std::string stale = run.scratch.write("run/moe/shm/traffic_summary.csv", "old");
  const std::string own = run.scratch.write("run/moe/shm/my_summary.csv", "mine");
  run.report();
  EXPECT_FALSE(std::filesystem::exists(stale));
  EXPECT_TRUE(std::filesystem::exists(own));
}

TEST(Report, CollectivesGetLatencyPeakHalfSizeAndRatio) {
  MadeRun run(2);
  for (const auto& [size, mpi, shm] :
       {std::tuple{8, 2.0, 1.0}, {4096, 8.0, 4.0}, {8192, 65.536, 4.096}}) {
    add_on_both(run, allreduce("mpi", size), mpi);
    add_on_both(run, allreduce("shm", size), shm);
  }
  run.report();
  EXPECT_THAT(
      run.text("summary.md"),
      HasSubstr("| allreduce fp32 sum | shm | 1 us | 8 B | 2.00 | 4 KiB | 4.00x | 2.00x |"));
}

TEST(Report, RoutesAreComparedByTheirTraitsAndNotByTheirNames) {
  MadeRun run(1);
  for (const auto& [name, baseline, time_us] :
       {std::tuple{"nccl", 0.0, 1.0}, {"host", 1, 2}, {"device", 2, 4}}) {
    run.add(0, allreduce(name, 8), 1, {time_us}).facts = {
        {keys::baseline, baseline}, {keys::peer_memory, baseline == 0 ? 1 : 0}};
  }
  run.report();
  EXPECT_THAT(run.text("summary.md"),
              AllOf(HasSubstr("| vs device |"), HasSubstr("| nccl | 1 us | 8 B | 4.00x |"),
                    HasSubstr("The buffers of nccl lie in")));
}

TEST(Report, TheReducedRunIsStoredOnlyInItsOwnFolderAndOnlyIfWhole) {
  MadeRun run(2);
  run.add(0, allreduce("mpi", 8), 2, {1, 9, 1}).facts[keys::floor_us] = 2;
  run.add(1, allreduce("mpi", 8), 2, {2, 2, 4}).facts[keys::floor_us] = 1;
  run.store();
  const std::string stored = run.scratch.path("run/summary.h5");
  write_report({run.scratch.path("run")}, run.scratch.path("elsewhere"));
  EXPECT_FALSE(std::filesystem::exists(stored));
  run.report_stored();
  const CaseRecord reduced = read_rank_file(stored).cases.at(0);
  EXPECT_THAT(reduced.series.at(keys::time_us).values, ElementsAre(2, 9, 4));
  EXPECT_EQ(reduced.facts, (Facts{{keys::floor_us, 2}, {keys::slowest_rank, 1}}));
  std::filesystem::remove(stored);
  std::filesystem::remove(run.rank_file(1));
  run.report_stored();
  EXPECT_FALSE(std::filesystem::exists(stored));
}

TEST(Report, MoeTablesUseTheLargestMeanAndGibibytes) {
  MadeRun run(2);
  const CaseKey key{"moe",
                    "dispatch",
                    "../shm",
                    0,
                    1,
                    "bf16",
                    1 << 20,
                    {{"tokens", "64"},
                     {"hidden", "1024"},
                     {"topk", "8"},
                     {"experts", "3"},
                     {"routing", "skew:1.5"},
                     {"redundant_experts", "0"}}};
  for (const int rank : {0, 1}) {
    CaseRecord& record = run.add(
        rank, key, 2, rank == 0 ? std::vector<double>{500, 1500} : std::vector<double>{900, 900});
    record.facts = {{"element_bytes", 2},   {"experts_per_rank", 2}, {"workers", 1},
                    {"tile_kib", 0},        {"warmup", 2},           {"memory_read_GBs", 2},
                    {"memory_write_GBs", 1}};
    record.series["comm_us"].values = {0, 0};
    record.series["convention.tokens_topk"].values = {3e6, 3e6};
    record.series["convention.remote_ranks"].values = {1.2e6, 1.2e6};
    record.series["expert_rows"] = {Fold::each,
                                    rank == 0 ? std::vector<double>{1, 2} : std::vector<double>{9}};
  }
  run.report();
  EXPECT_EQ(run.text("moe/___shm/dispatch_perf_summary.csv"),
            "DataSize/B,Npus,Blocks,UBsize/KB,Bandwidth/GB/s,CoreMaxTime/us,Metric,GlobalDataSize/"
            "B,PerPeBandwidth/GB/s,"
            "BS,H,TopK,ExpertPerPe,Dtype,Warmup,Loops,ProfPe,CaseId,SingleCoreTime/us\n"
            "1048576,2,1,0,0.0000,0.000000,comm_only,2097152,0.0000,64,1024,8,2,bf16,2,2,max,shape_"
            "64_1024_8_3_2_skew:1.5,0.000000\n"
            "1048576,2,1,0,1.9531,1000.000000,full_op,2097152,0.9766,64,1024,8,2,bf16,2,2,max,"
            "shape_64_1024_8_3_2_skew:1.5,1000.000000\n");
  EXPECT_EQ(where(run.table("moe/___shm/traffic_summary.csv"), {{"expert_skew", "2.250000"},
                                                                {"rank_skew", "1.500000"},
                                                                {"busiest_rank", "1"},
                                                                {"tokens_topk_GBs", "2.500000"},
                                                                {"remote_ranks_GBs", "1.000000"},
                                                                {"above_link", "tokens_topk"}})
                .size(),
            1U);
}

TEST(Report, AThousandRanksStayReadableAndTheSlowPairIsNamed) {
  MadeRun run(1024);
  for (int source = 0; source < 1024; ++source) {
    for (const int target : {source ^ 1, source ^ 512}) {
      const CaseKey key{
          "p2p",   "copy",
          "mpi",   0,
          128,     "uint8",
          1000000, {{"src", std::to_string(source)}, {"dst", std::to_string(target)}}};
      const double time = source == 700 && target == 188 ? 400 : target == (source ^ 1) ? 10 : 100;
      for (const int rank : {source, target})
        run.add(rank, key, 2, {time}).facts["peer_access"] = target == (source ^ 1) ? 1 : 0;
    }
  }
  run.report();
  const std::string markdown = run.text("summary.md");
  EXPECT_LT(std::count(markdown.begin(), markdown.end(), '\n'), 70);
  EXPECT_THAT(markdown, AllOf(HasSubstr("Slow: rank 700 (n87) to rank 188 (n23): 2.50 GB/s, where "
                                        "the median between nodes is 10.0"),
                              HasSubstr("2048 of 2048 measured pairs"),
                              HasSubstr("1024 have no peer access")));
  EXPECT_EQ(markdown.find("Slow:"), markdown.rfind("Slow:"));
}

}  // namespace
}  // namespace moebench::test
