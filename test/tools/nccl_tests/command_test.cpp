#include "rows.hpp"

namespace moebench::test {
namespace {

TEST(NcclTestsFormat, ImportingItGivesBackTheRun) {
  const Launched run(2,
                     "coll --format nccl-tests --backend mpi,shm --sizes 32K,256K --samples 2 "
                     "--dtype fp32,bf16 --root 1 --warmup 0",
                     {"OMPI_MCA_mpi_yield_when_idle=1"});
  // Operations, times 2 each of back ends, sizes, types and placements.
  constexpr std::size_t cases = 160;
  ASSERT_TRUE(run.passed(cases));
  EXPECT_EQ(rows_of(run.outcome.out).size(), cases / 2);

  const Scratch scratch;
  const Outcome read =
      run_moebench({"import", scratch.write("log", run.outcome.out), "--out", scratch.path("run")});
  ASSERT_EQ(read.status, 0) << read.err;
  const Rows imported = read_csv(scratch.path("run/summary.csv"));
  EXPECT_EQ(imported.size(), cases);
  for (const Row& live : run.cases()) {
    Row key;
    for (const char* name : {"benchmark", "op", "backend", "status", "ranks", "nodes", "dtype",
                             "size_bytes", "redop", "root", "in_place", "cache"})
      key[name] = live.at(name);
    const Row back = only(imported, key);
    const double time = number(live, "median_us");
    EXPECT_NEAR(number(back, "median_us"), time, time * 5e-4 + 1e-4);
    for (const char* rate : {"algbw_GBs", "busbw_GBs"})
      EXPECT_NEAR(number(back, rate), number(live, rate), number(live, rate) * 1e-3 + 0.0051);
  }
}

TEST(NcclTestsFormat, GroupsAreNotAveragedTogether) {
  const Launched run(3,
                     "coll --format nccl-tests --op allgather --sizes 1K --samples 1 --split 2 "
                     "--backend mpi");
  ASSERT_TRUE(run.passed(4));
  EXPECT_THAT(column(run.outcome.out, 1), ElementsAre("128", "256"));
  EXPECT_THAT(run.outcome.out, ContainsRegex("group=0.*Rank  1 Group  0.*Avg bus.*"
                                             "group=1.*Rank  2 Group  1.*Avg bus"));
}

TEST(NcclTestsFormat, WrongDataFailsBeforeTheAverage) {
  const Launched run(2,
                     "coll --format nccl-tests --op allreduce --sizes 1M --samples 2 --backend mpi",
                     flipping("Allreduce 1 1 0 64"));
  EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
  EXPECT_THAT(run.outcome.out, HasSubstr(" 1\n# Out of bounds values : 2 FAILED\n# Avg bus"));
  EXPECT_THAT(run.outcome.err, HasSubstr("rank 1, warm-up sample 0"));
}

TEST(NcclTestsFormat, WhatHasNoLayoutIsRefused) {
  expect_refusal(run_moebench(split("coll --format nccl-tests --op barrier", ' ')), {"barrier"});
  expect_refusal(run_moebench(split("coll --format osu", ' ')), {"nccl-tests"});
}

TEST(NcclTestsLink, TakesShortFlagsAndLeavesNoFiles) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("tmp"));
  const Outcome outcome = run_program(
      launcher(2) +
      Words{"env", "-C", scratch.path("tmp"), "TMPDIR=" + scratch.path("tmp"),
            "MOEBENCH_BACKEND=shm"} +
      called("all_reduce_perf", "-b8 -e 1.5K -f 4 -g 1 -c 1 -n 3 -w 2 -G 0 -d half -o max -T 90"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("backend=shm"),
                    HasSubstr("# nThread 1 nGpus 1 minBytes 8 maxBytes 1536 step: 4(factor) warmup "
                              "iters: 2 iters: 3 agg iters: 1 validation: 1 graph: 0\n")));
  EXPECT_THAT(column(outcome.out, 0), ElementsAre("8", "32", "128", "512"));
  EXPECT_THAT(rows_of(outcome.out).at(0), testing::IsSupersetOf({"4", "half", "max", "-1"}));
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("tmp")));
}

TEST(NcclTestsLink, TakesLongFlagsAndMeasuresWhatTheySay) {
  const Scratch scratch;
  const Outcome outcome = run_program(
      launcher(2) +
      called(
          "broadcast_perf_mpi",
          "--minbytes 1K --maxbytes=2K --stepbytes 1K --root all --iters 4 --check 0 --ngpus 1 "
          "--nthreads 1 --agg_iters 1 --average 1 --parallel_init 0 --blocking 0 --backend mpi") +
      Words{"--out", scratch.path("run")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(column(outcome.out, 0), ElementsAre("1024", "2048", "1024", "2048"));
  EXPECT_THAT(column(outcome.out, 4), ElementsAre("0", "0", "1", "1"));
  EXPECT_THAT(column(outcome.out, 12), testing::Each("N/A"));
  const Rows cases = read_csv(scratch.path("run/summary.csv"));
  for (const char* in_place : {"0", "1"})
    EXPECT_EQ(where(cases, {{"op", "broadcast"}, {"samples", "4"}, {"in_place", in_place}}).size(),
              4);
}

TEST(NcclTestsLink, ResumesAsItsMessageSays) {
  const Scratch scratch;
  const Words command = launcher(2) + called("all_reduce_perf", "-b 1K -e 2K -f 2 --backend mpi") +
                        Words{"--out", scratch.path("run")};
  ASSERT_EQ(run_program(command).status, 0);
  std::filesystem::remove(scratch.path("run/raw/rank00001.h5"));
  const Outcome outcome = run_program(command + Words{"--resume"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(column(outcome.out, 0), ElementsAre("1024", "2048"));
  EXPECT_THAT(outcome.out, HasSubstr("# Avg bus bandwidth"));
  EXPECT_THAT(column(run_program(command + Words{"--resume"}).out, 0), ElementsAre("1024", "2048"));
}

TEST(NcclTestsLink, GivesOneTestAndSaysWhenItIsNotNccl) {
  const Outcome outcome = run_program(called("sendrecv_perf", "-b 1K -e 1K -n 1"));
  if (outcome.status == 2) {
    expect_refusal(outcome, {"there are GPUs, but nccl cannot run"});
    return;
  }
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(rows_of(outcome.out).size(), 1);
  EXPECT_NE(outcome.out.starts_with("# moebench backend=nccl"),
            outcome.err.find("There is no GPU") != std::string::npos);
}

#ifdef MOEBENCH_SIM_PROGRAM
TEST(NcclTestsLink, OnGpusItIsNcclOrAnError) {
  const Scratch scratch;
  std::filesystem::create_symlink(MOEBENCH_SIM_PROGRAM, scratch.path("all_reduce_perf"));
  const auto on_gpus = [&](const std::string& count) {
    return run_program(launcher(2) +
                       Words{"env", "OMPI_MCA_mpi_yield_when_idle=1", "MOEBENCH_SIM_GPUS=" + count,
                             scratch.path("all_reduce_perf")} +
                       split("-b 256K -e 256K -n 2", ' '));
  };
  const Outcome outcome = on_gpus("2");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(rows_of(outcome.out).size(), 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("backend=nccl"), HasSubstr("simulated=1"),
                                 HasSubstr("device  1 [0000:a1:00] Simulated GPU")));
  expect_refusal(on_gpus("1"), {"there are GPUs, but nccl cannot run", "would share"});
}

TEST(NcclTestsLink, NcclGetsGroupsAndRegisteredBuffers) {
  const Scratch scratch;
  const auto on_gpus = [&](const std::string& program, const std::string& setting,
                           const std::string& flags) {
    std::filesystem::remove(scratch.path(program));
    std::filesystem::create_symlink(MOEBENCH_SIM_PROGRAM, scratch.path(program));
    return run_program(
        Words{"env", "MOEBENCH_SIM_GPUS=3", "MOEBENCH_SIM_FAIL=" + setting, scratch.path(program)} +
        split("-b 96K -e 96K -n 1 " + flags, ' '));
  };
  // An average of three is divided after each call, which a group must not put off.
  for (const auto& [program, flags, mode] :
       {std::tuple("alltoallv_perf", "-g 2 -m 3 -R 1", "mode=group3+registered"),
        std::tuple("all_reduce_perf", "-g 3 -m 2 -z 1 -o avg", "mode=group2+wait+barrier")}) {
    const Outcome outcome = on_gpus(program, "", flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("backend=nccl"), HasSubstr(mode), HasSubstr("0 OK")));
  }
  EXPECT_EQ(on_gpus("all_reduce_perf", "ncclGroupEnd", "-g 2").status, 0);
  EXPECT_THAT(on_gpus("all_reduce_perf", "ncclGroupEnd", "-g 2 -m 2").err, HasSubstr("a group of"));
  EXPECT_THAT(on_gpus("all_reduce_perf", "ncclCommRegister", "-R 1").err,
              HasSubstr("ncclCommRegister failed"));
}
#endif

TEST(NcclTestsLink, AFlagThatCannotBeHonouredIsAnError) {
  const std::map<std::string, std::string> refusals{{"-g 0", "--ngpus"},
                                                    {"-g 64 -t 64", "-g times -t"},
                                                    {"-R 3", "only 0 or 1 or 2"},
                                                    {"-m 0", "--agg_iters"},
                                                    {"-a 2", "--average"},
                                                    {"-J out.txt", ".json"},
                                                    {"-J /missing/out.json", "/missing/out.json"},
                                                    {"-z 1 -G 1", "-z or -G"},
                                                    {"-N 2 --backend mpi,shm", "one back end"},
                                                    {"--typo 1", "'--typo'"},
                                                    {"stray", "'stray'"},
                                                    {"-n", "needs a value"},
                                                    {"-n 0", "--iters"},
                                                    {"-b 8Q", "--minbytes"},
                                                    {"-b 1KX", "--minbytes"},
                                                    {"-e 8MM", "--maxbytes: '8MM'"},
                                                    {"-b 0", "--minbytes"},
                                                    {"-b 64M", "is above"},
                                                    {"-b 8 -i 1", "give -f 2"},
                                                    {"-d uint32", "uint32"},
                                                    {"-o mulsum", "mulsum"},
                                                    {"-G 2 --backend mpi", "--graph"}};
  for (const auto& [flags, part] : refusals) {
    SCOPED_TRACE(flags);
    const Outcome outcome = run_program(called("reduce_perf", flags));
    expect_refusal(outcome, {part});
    EXPECT_EQ(outcome.out, "");
  }
}

TEST(NcclTestsLink, AllProgramsExist) {
  for (const std::string& op : split("all_gather all_reduce alltoall alltoallv broadcast gather "
                                     "reduce reduce_scatter scatter sendrecv",
                                     ' ')) {
    EXPECT_THAT(run_program(called(op + "_perf", "-h")).out,
                AllOf(HasSubstr(op + "_perf [FLAG"), HasSubstr("-b/--minbytes")));
  }
}

}  // namespace
}  // namespace moebench::test
