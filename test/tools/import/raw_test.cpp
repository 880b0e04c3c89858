#include "imported.hpp"

#include "text/text_file.hpp"

namespace moebench::test {
namespace {

TEST_F(Import, TheRawV100FilesGiveEveryPublishedSummary) {
  SKIP_WITHOUT_DATA();
  // The first has NCCL's topology file, and the second only nvidia-smi's matrix.
  for (const Words& paths :
       {Words{data_path("v100")}, Words{data_path("v100/p2p/raw"), data_path("v100/async/raw")}}) {
    import(paths);
    for (const char* name :
         {"p2p/pair_summary.csv", "p2p/size_summary.csv", "p2p/concurrency_summary.csv",
          "p2p/summary.csv", "async/timing_summary.csv", "async/stream_scope_summary.csv"}) {
      EXPECT_EQ(text(replaced(name, "/", "/imported/")), read_text(data_path("v100") / name, mib));
    }
  }
  EXPECT_EQ(warnings, "");
}

TEST_F(Import, TheSlowestRankStandsForAnMoeCase) {
  const std::string first = sample("raw_table/moe.csv");
  put("node0/dispatch_perf_rank0.csv", first);
  put("node1/dispatch_perf_rank1.csv",
      replaced(replaced(first, ",100,", ",250,"), ",90,", ",240,"));
  put("node0/combine_perf_rank0.csv",
      first + "1048576,2,32,16,1,50,full_op,2097152,1,64,1024,8,4,half,5,50,0,shape_a,40\n");
  const Rows cases = import_folder();
  EXPECT_THAT(split(text("moe/imported/dispatch_perf_summary.csv"), '\n'),
              ElementsAre(split(first, '\n')[0],
                          "1048576,2,8,16,0.0000,0.000000,comm_only,2097152,0.0000,64,1024,8,4,"
                          "half,5,50,max,shape_a,0.000000",
                          "1048576,2,8,16,7.8125,250.000000,full_op,2097152,3.9062,64,1024,8,4,"
                          "half,5,50,max,shape_a,240.000000",
                          ""));
  EXPECT_EQ(only(cases, {{"op", "dispatch"}}).at("slowest_rank"), "1");
  const Rows combine = table("moe/imported/combine_perf_summary.csv");
  EXPECT_EQ(combine.size(), 3U);
  EXPECT_EQ(number(only(combine, {{"Blocks", "32"}}), "CoreMaxTime/us"), 50);
  EXPECT_THAT(warnings, HasSubstr("2 MoE cases on imported: there are rows of fewer ranks"));

  put("other/dispatch_perf_rank0.csv", replaced(first, ",100,", ",999,"));
  EXPECT_EQ(number(only(import_folder(), {{"backend", "imported-2"}}), "median_us"), 999);
  EXPECT_THAT(warnings, HasSubstr("repeats cases of earlier files"));
  EXPECT_THAT(refusal_of(put("times.csv", first)), HasSubstr("dispatch_perf_rank<N>.csv"));
}

TEST_F(Import, PeerSamplesTakeTheLinksBesideThem) {
  put("a/matrix.csv", sample("raw_table/matrix.csv"));
  put("a/concurrent_numa1.csv", sample("raw_table/concurrent.csv"));
  put("a/topo.log", sample("link_file/matrix.txt"));
  put("a/status.log", sample("link_file/status.txt"));
  put("b/matrix.csv", replaced(sample("raw_table/matrix.csv"), "20.2,True", "20.2,False"));
  const Rows cases = import_folder();
  EXPECT_EQ(number(only(table("p2p/imported/pair_summary.csv"), {{"src", "0"}}), "median_time_us"),
            50);
  EXPECT_EQ(number(only(table("p2p/imported/concurrency_summary.csv"), {{"cpu_numa_node", "1"}}),
                   "median_aggregate_GBs"),
            32);
  EXPECT_THAT(text("p2p/imported/summary.csv"),
              AllOf(HasSubstr("xml_entries,2\n"), HasSubstr("theoretical_GBs,50.000")));
  EXPECT_THAT(text("p2p/imported-2/summary.csv"), HasSubstr("theoretical_GBs,nan"));
  EXPECT_THAT(only(cases, {{"backend", "imported-2"}, {"status", "wrong"}}).at("note"),
              HasSubstr("line 3"));
  EXPECT_THAT(text("summary.md"),
              HasSubstr("out of 2 directed pairs. 1 have no peer access: 1 to 0"));
}

TEST_F(Import, AsyncSamplesArePooledOverRanks) {
  const std::string first = sample("raw_table/timing.csv");
  put("rank0.csv", first);
  put("rank1.csv",
      replaced(replaced(replaced(first, "\n0,", "\n1,"), "10.5", "20.5"), "12.5", "22.5"));
  put("scope/rank0.csv", sample("raw_table/scope.csv"));
  const Row whole =
      only(import_folder(), {{"mode", "sync_api"}, {"ranks", "2"}, {"slowest_rank", "1"}});
  EXPECT_EQ(number(whole, "median_us"), 22.5);
  const Row row =
      only(table("async/imported/timing_summary.csv"), {{"blocking_wait", "1"}, {"samples", "2"}});
  EXPECT_EQ(number(row, "median_host_call_us"), 15.5);
  EXPECT_EQ(row.at("median_host_enqueue_us"), "nan");
  EXPECT_THAT(text("async/imported/stream_scope_summary.csv"),
              HasSubstr("median_sleep_gpu_us,100000.500000"));
  EXPECT_THAT(warnings, HasSubstr("1 async case on imported: not all of the 2 ranks"));
  import_text(first + "0,1,1024,sync_api,True,,nan,nan,12.5,nan,nan,True\n");
  EXPECT_THAT(warnings, HasSubstr("have every sample"));
}

TEST_F(Import, ATableReadsTheSameHoweverItWasSaved) {
  for (const char* name : {"moe", "matrix", "concurrent", "timing", "scope"}) {
    const std::string clean = sample(fmt::format("raw_table/{}.csv", name));
    const auto read = [&](const std::string& form) {
      return import({put("numa0_combine_perf_rank0.csv", form)});
    };
    const Rows expected = read(clean);
    ASSERT_FALSE(expected.empty()) << name;
    std::string european = replaced(clean, ",", ";");
    std::replace(european.begin(), european.end(), '.', ',');
    for (const std::string& form :
         {"\xef\xbb\xbf" + with_crlf(european), as_utf16(replaced(clean, ",", "\t")),
          "My results,,\n\n\x1b[1m" + replaced(clean, "\n", ",,\x1b[0m\n") + ",,,\n"}) {
      EXPECT_EQ(read(form), expected) << form;
    }
  }
}

TEST_F(Import, ABadCellIsRefusedWithItsPlace) {
  const auto refusal_with = [&](std::string_view from, std::string_view to) {
    return refusal_of(put("matrix.csv", replaced(sample("raw_table/matrix.csv"), from, to)));
  };
  EXPECT_THAT(refusal_with("49.5", "fast"), HasSubstr("line 3: 'fast' in column time_us"));
  EXPECT_THAT(refusal_with("49.5", "0"), HasSubstr("is not a positive time"));
  EXPECT_THAT(refusal_with("1000000", "2.68E+08"), HasSubstr("may have been rounded"));
  EXPECT_THAT(refusal_with("False", "maybe"), HasSubstr("is not True or False"));
  EXPECT_THAT(refusal_with(",dst,", ",to,"), HasSubstr("no column dst"));
  EXPECT_THAT(refusal_with(",10.0,True\n", ""), HasSubstr("line 4: the row has 7 cells"));
}

TEST_F(Import, AFleetKeepsARowForEveryNode) {
  const auto timing = [](const char* backend, int threads, double seconds) {
    return fmt::format(
               R"({{"kernel": "realized_fused", "S": 1000, "n": 3900, "backend": "{}", "threads": {}, "wall_seconds": {}}})",
               backend, threads, seconds) +
           "\n";
  };
  const std::string load = split(sample("fleet/records.jsonl"), '\n')[0];
  put("a/results_1/gpu.txt", "Chipset Model: old\n");
  put("a/results_2/environment.json",
      replaced(sample("fleet/environment.json"), "\"M\"", "\"arm\""));
  put("a/results_2/gpu.txt", with_crlf(sample("fleet/gpu.txt")));
  put("a/results_2/tests_metallib.txt", "one\nALL PASSED\n\n");
  put("a/results_2/bench_cold_compile.jsonl", load);
  put("a/results_2/bench_warm_compile.jsonl", replaced(load, "0.5", "0.125"));
  put("a/results_2/bench_primitives.jsonl", timing("cpu", 1, 0.008) + timing("cpu", 8, 0.001) +
                                                timing("cpu", 8, 0.003) +
                                                timing("metal", 1, 0.0005) + "{\"kernel\": \"rea");
  put("b/results_1/environment.json", sample("fleet/environment.json"));
  std::filesystem::create_directories(scratch.path("in/c"));
  std::filesystem::create_directories(scratch.path("in/d/results_1"));
  EXPECT_EQ(import_folder().size(), 3U);
  EXPECT_THAT(warnings, AllOf(HasSubstr("only the last by name"),
                              HasSubstr("line 5: the line is not a whole JSON")));
  const Rows fleet = table("metal/fleet_summary.csv");
  EXPECT_EQ(fleet.size(), 4U);
  const Row full = only(fleet, {{"node", "a"},
                                {"chip", "M"},
                                {"gpu_cores", "10"},
                                {"cpu_threads", "8"},
                                {"mem_gb", "16"},
                                {"macos", "14.5"},
                                {"tests_metallib", "ALL PASSED"},
                                {"tests_runtime_msl", "?"},
                                {"library", "metallib"},
                                {"n_bench_records", "4"}});
  for (const auto& [column, value] :
       std::map<std::string, double>{{"cold_compile_s", 0.5},
                                     {"cold_first_call_s", 0.75},
                                     {"warm_compile_s", 0.125},
                                     {"realized_fused@1000x3900_cpu1_ms", 8},
                                     {"realized_fused@1000x3900_cpuMT_ms", 2},
                                     {"realized_fused@1000x3900_speedup_MT", 4}}) {
    EXPECT_DOUBLE_EQ(number(full, column), value) << column;
  }
  EXPECT_EQ(only(fleet, {{"node", "b"}, {"chip", "M"}}).at("gpu_cores"), "");
  EXPECT_EQ(where(fleet, {{"status", "no results"}, {"chip", ""}}).size(), 2U);
}

}  // namespace
}  // namespace moebench::test
