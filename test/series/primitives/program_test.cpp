#include "program.hpp"

#include <set>

#include "base/strings.hpp"
#include "support/csv.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench::test {
namespace {

TEST(Program, TimesEveryKernelOnTheCpuAndRecordsTheNode) {
  const Scratch scratch;
  const Outcome outcome = run_metal(
      {"--shape", "7x101", "--samples", "3", "--threads", "3", "--out", scratch.path("r")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("cpu1 vs reference"), HasSubstr("cpu1 memory %"),
                                 HasSubstr("cpu-mt vs cpu1")));
  const Rows cases = read_csv(scratch.path("r/summary.csv"));
  EXPECT_EQ(where(cases, {{"benchmark", "primitives"}, {"shape", "7x101"}}).size(), 12U);
  for (const char* backend : {"cpu1", "cpu-mt"})
    EXPECT_EQ(where(cases, {{"backend", backend}, {"status", "ok"}, {"samples", "3"}}).size(), 4U);
  const Row regression = only(cases, {{"op", "regression_stats"}, {"backend", "cpu1"}});
  EXPECT_EQ(number(regression, "size_bytes"), 2 * 7 * 101 * 4);
  EXPECT_GT(number(regression, "limit_percent"), 0);
#ifndef __APPLE__
  EXPECT_EQ(where(cases, {{"backend", "metal"}, {"status", "skipped"}}).size(), 4U);
#endif
  const Row node = only(read_csv(scratch.path("r/metal/fleet_summary.csv")), {{"status", "ok"}});
  EXPECT_EQ(node.at("cpu_threads"), "3");
  EXPECT_GE(number(node, "mem_gb"), 1);
  for (const char* column : {"chip", "macos", "node"}) EXPECT_NE(node.at(column), "");
  EXPECT_THAT(metal_refusal({"--out", scratch.path("r")}), HasSubstr(scratch.path("r")));
}

TEST(Program, BothProgramsMergeAFleetAlike) {
  const Scratch scratch;
  for (const char* node : {"b", "a"}) {
    ASSERT_EQ(run_metal({"--kernel", "rolling_sumsq", "--backend", "cpu-mt", "--samples", "1",
                         "--warmup", "0", "--node", node, "--out", scratch.path(node)})
                  .status,
              0);
  }
  const Words report{"report", scratch.path("b"), scratch.path("a"), "--out"};
  ASSERT_EQ(run_metal(report + Words{scratch.path("one")}).status, 0);
  const Rows nodes = read_csv(scratch.path("one/metal/fleet_summary.csv"));
  ASSERT_EQ(nodes.size(), 2U);
  EXPECT_EQ(nodes[0].at("node"), "a");
  EXPECT_NEAR(number(nodes[0], "rolling_sumsq@1000x3900_cpuMT_ms") * 1e3,
              number(read_csv(scratch.path("a/summary.csv")).at(0), "median_us"), 1e-5);
  if (MOEBENCH_HAS_MPI == 0) GTEST_SKIP() << "moebench is not built";
  ASSERT_EQ(run_moebench(report + Words{scratch.path("two")}).status, 0);
  for (const std::string file :
       {"metal/fleet_summary.csv", "metal/fleet_summary.json", "summary.md"})
    EXPECT_EQ(scratch.read("one/" + file), scratch.read("two/" + file));
}

TEST(Program, RefusesBadOptionsBeforeItMakesAFolder) {
  const Scratch scratch;
  const auto refused = [&](const Words& words) {
    return metal_refusal(words + Words{"--out", scratch.path("r")});
  };
  EXPECT_THAT(refused({"--kernel", "garch"}), HasSubstr("garch_nll_P64"));
  EXPECT_THAT(refused({"--backend", "cuda"}), HasSubstr("cpu1, cpu-mt, metal"));
  for (const char* shape : {"100", "0x5", "5x", "-1x5", "1x2x3"})
    EXPECT_THAT(refused({"--shape", shape}), HasSubstr("--shape"));
  EXPECT_THAT(refused({"--shape", "5x29"}), HasSubstr("too short for rolling_sumsq"));
  EXPECT_THAT(refused({"--shape", "1Mx1M"}), HasSubstr("memory"));
#ifndef __APPLE__
  EXPECT_THAT(refused({"--backend", "cpu1,metal"}), HasSubstr("metal cannot run"));
#endif
  EXPECT_FALSE(std::filesystem::exists(scratch.path("r")));
}

TEST(Program, ASignalEndsTheRunWithItsTables) {
  const Scratch scratch;
  const Outcome outcome =
      run_program({"sh", "-c",
                   R"("$0" --shape 64x6400 --backend cpu1 --samples 1000000 --out "$1" &
          while kill -0 $! && [ ! -e "$1/raw/rank00000.journal" ]; do sleep 0.05; done
          kill $!; wait $!)",
                   MOEBENCH_METAL_PROGRAM, scratch.path("r")});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("signal 15"));
  EXPECT_EQ(where(read_csv(scratch.path("r/summary.csv")), {{"status", "incomplete"}}).size(), 4U);
}

TEST(Program, SpeaksTheAbProtocolWithChecksumsEqualAcrossBackEnds) {
  const Words names = split(trim(run_metal({"kernel", "--list"}).out), '\n');
  ASSERT_EQ(names.size(), 12U);
  const auto checksum = [](const std::string& backend, const std::string& name) {
    const Outcome outcome = run_metal({"kernel", "--backend", backend, name});
    const KernelLine line = parse_kernel_line(trim(outcome.out)).value_or(KernelLine{});
    EXPECT_EQ(line.name, name) << outcome.err;
    EXPECT_GT(line.best_ms, 0);
    return line.checksum;
  };
  std::set<std::string> checksums;
  for (const std::string& name : names) {
    checksums.insert(checksum("cpu-mt", name));
    if (name.find('@') == std::string::npos) checksums.insert(checksum("cpu1", name));
  }
  EXPECT_EQ(checksums.size(), names.size());
  EXPECT_THAT(metal_refusal({"kernel", "nothing"}), HasSubstr("realized_fused"));
  EXPECT_THAT(metal_refusal({"kernel"}), HasSubstr("--list"));
}

TEST(Program, LinksNoMpiKokkosOrCuda) {
#ifdef __APPLE__
  const Outcome libraries = run_program({"otool", "-L", MOEBENCH_METAL_PROGRAM});
#else
  const Outcome libraries = run_program({"ldd", MOEBENCH_METAL_PROGRAM});
#endif
  const Outcome symbols = run_program({"nm", MOEBENCH_METAL_PROGRAM});
  // The first line of otool is the program's own path.
  const std::string linked = libraries.out.substr(libraries.out.find('\n'));
  ASSERT_THAT(linked, HasSubstr("libhdf5"));
  ASSERT_NE(symbols.out.find("H5Fcreate"), std::string::npos);
#if !MOEBENCH_PARALLEL_HDF5
  EXPECT_THAT(linked, Not(HasSubstr("libmpi")));
#endif
  for (const char* library : {"kokkos", "libcuda", "libnccl"})
    EXPECT_THAT(linked, Not(HasSubstr(library)));
  for (const char* symbol : {"MPI_Init", "6Kokkos", "cudaMalloc", "ncclComm"})
    EXPECT_EQ(symbols.out.find(symbol), std::string::npos) << symbol;
}

}  // namespace
}  // namespace moebench::test
