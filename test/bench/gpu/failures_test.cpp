#include <cuda_runtime_api.h>

#include <fstream>
#include <regex>

#include "gpu_run.hpp"

namespace moebench::test {
namespace {

using ::testing::ContainsRegex;

void expect_end(const GpuRun& run, int status, const Words& phrases) {
  EXPECT_EQ(run.outcome().status, status) << run.outcome().err;
  for (const std::string& phrase : phrases) EXPECT_THAT(run.outcome().err, ContainsRegex(phrase));
}

/// Rank 1 fails part way and says why; `report` then finds the first case and misses the last.
void expect_failure(const char* arguments, const char* injection, const std::string& message) {
  const GpuRun run({2, arguments, "", injection});
  expect_end(run, 3, {"rank 1: .*" + message});
  EXPECT_EQ(run_moebench({"report", run.path()}).status, 3);
  const std::vector<Row> rows = run.table();
  ASSERT_FALSE(rows.empty());
  EXPECT_EQ(rows.front().at("status"), "ok");
  EXPECT_EQ(rows.back().at("status"), "incomplete");
}

void expect_in_every_file(const GpuRun& run, const char* pattern) {
  std::size_t files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(run.path())) {
    if (!entry.is_regular_file()) continue;
    ++files;
    const std::string text = run.read(entry.path().lexically_relative(run.path()).string());
    EXPECT_TRUE(std::regex_search(text, std::regex(pattern))) << entry.path();
  }
  EXPECT_GT(files, 10);
}

TEST(SimulatedRun, IsMarkedInEveryFileAndReportsLinkEfficiency) {
  const GpuRun run({2, "p2p --sizes 100K --patterns ring --backend nccl,ipc"});
  ASSERT_NO_FATAL_FAILURE(run.expect_passed("nccl,ipc", "copy"));
  EXPECT_THAT(run.outcome().out, HasSubstr("SIMULATED"));
  expect_in_every_file(run, "simulated");

  // Four links in the topology dump, each of 25 GB/s by test/sim/bin/nvidia-smi.
  Row metrics;
  for (const Row& row : run.table("p2p/ipc/summary.csv"))
    metrics[row.at("metric")] = row.at("value");
  EXPECT_EQ(metrics["gpu_count"], "2");
  EXPECT_EQ(metrics["reported_pair_theoretical_GBs"], "100.000");
  for (const char* route : {"engine", "kernel", "host_to_device", "device_to_host"})
    EXPECT_EQ(run.count({{"op", "copy"}, {"route", route}, {"status", "ok"}}), 2) << route;
}

TEST(SimulatedRun, KeepsAWaitOnItsOwnStream) {
  const GpuRun run({1, "async --sizes 1K --backend nccl", "MOEBENCH_SIM_CUDA_AWARE=0"});
  run.expect_passed("nccl", "allreduce,stream_scope,overlap");
}

TEST(SimulatedRun, RunsGroupsAtOnceAndLargeAllReduces) {
  const GpuRun run(
      {4, "coll --op allreduce --sizes 100K,1M --split 2 --backend nccl,cuda-mpi,ipc"});
  run.expect_passed("nccl,cuda-mpi,ipc", "allreduce");
}

TEST(SimulatedRun, SendsATokenOnceToEachRankWhenThereAreMany) {
  const GpuRun run({4,
                    "moe --tokens 41 --hidden 7168 --experts 16 --topk 8 --dtype fp8 --backend ipc "
                    "--ranks-per-node 3"});
  run.expect_passed("ipc", "dispatch,combine,roundtrip");
}

TEST(SimulatedRun, OnTheHostNeverCallsCuda) {
  // The first CUDA call would read this setting and end the program.
  const GpuRun run(
      {2, "coll --op allreduce --sizes 8 --backend mpi,shm", "MOEBENCH_SIM_GPUS=fatal"});
  run.expect_passed("mpi,shm", "allreduce");
}

TEST(SimulatedRefusal, TwoRanksOnOneGpu) {
  expect_end(GpuRun({2, "coll --sizes 8 --backend nccl", "MOEBENCH_SIM_GPUS=1"}), 2,
             {"ranks 0 and 1", "GPU", "--share-gpu"});
}

TEST(SharedGpu, RunsEveryBackEndAndIsMarkedInEveryFile) {
  // One GPU needs no peer access.
  const GpuRun run({2, "p2p --sizes 100K --patterns ring --backend nccl,cuda-mpi,ipc --share-gpu",
                    "MOEBENCH_SIM_GPUS=1 MOEBENCH_SIM_PEER_ACCESS=0"});
  ASSERT_NO_FATAL_FAILURE(run.expect_passed("nccl,cuda-mpi,ipc", "copy"));
  EXPECT_THAT(run.outcome().out, HasSubstr("SHARED GPU"));
  expect_in_every_file(run, "shared[_ ]gpu");
  EXPECT_THAT(run_moebench({"compare", run.path(), run.path()}).out, HasSubstr("SHARED GPU"));

  const GpuRun apart({2, "p2p --sizes 100K --patterns none --backend nccl --share-gpu"});
  ASSERT_NO_FATAL_FAILURE(apart.expect_passed("nccl", "copy"));
  EXPECT_THAT(apart.read("summary.csv"), Not(HasSubstr("shared_gpu")));
  const Outcome mixed = run_moebench({"compare", apart.path(), run.path()});
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.err, HasSubstr("ran on a shared GPU"));
}

TEST(SharedGpu, StaysMarkedThroughALogAndItsImport) {
  const GpuRun run(
      {3, "coll --op allreduce --sizes 100K --format nccl-tests --backend nccl --share-gpu",
       "MOEBENCH_SIM_GPUS=2"});
  ASSERT_EQ(run.outcome().status, 0) << run.outcome().err;
  std::ofstream(run.path("all_reduce.log")) << run.outcome().out;
  EXPECT_THAT(run_moebench({"import", run.path("all_reduce.log"), "--out", run.path("again")}).out,
              HasSubstr("SHARED GPU"));
}

TEST(SharedGpu, AKernelSaysSoForAb) {
  const Outcome outcome = run_program(
      launcher(2) + words("env MOEBENCH_SIM_GPUS=1 OMPI_MCA_mpi_yield_when_idle=1") +
      Words{MOEBENCH_SIM_PROGRAM} + words("kernel alltoall_64k --backend cuda-mpi --share-gpu"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("SHARED GPU"));
}

TEST(SharedGpu, DividesItsMemoryAmongTheRanks) {
  // One rank's two buffers would fit.
  const GpuRun run({2, "coll --op broadcast --sizes 20M --backend nccl --share-gpu",
                    "MOEBENCH_SIM_GPUS=1 MOEBENCH_SIM_MEMORY_MIB=60"});
  expect_end(run, 2, {"GPU memory", "has (2[0-9]|30)[.0-9]* MiB free"});
}

TEST(SimulatedRefusal, HiddenPeersStopOnlyIpc) {
  const GpuRun run(
      {2, "coll --op allreduce --sizes 100K", "CUDA_VISIBLE_DEVICES=0", "CUDA_VISIBLE_DEVICES=1"});
  ASSERT_NO_FATAL_FAILURE(run.expect_passed("nccl,cuda-mpi", "allreduce"));
  EXPECT_EQ(run.count({{"backend", "ipc"}, {"status", "skipped"}}), 1);
  EXPECT_THAT(run.outcome().out, HasSubstr("CUDA_VISIBLE_DEVICES"));
}

TEST(SimulatedRefusal, NoPeerAccess) {
  expect_end(GpuRun({2, "coll --sizes 8 --backend ipc", "MOEBENCH_SIM_PEER_ACCESS=0"}), 2,
             {"peer access"});
}

TEST(SimulatedRefusal, MpiThatIsNotCudaAware) {
  expect_end(GpuRun({2, "coll --sizes 8 --backend cuda-mpi", "MOEBENCH_SIM_CUDA_AWARE=0"}), 2,
             {"CUDA-aware"});
}

TEST(SimulatedRefusal, OneRankWithoutAGpu) {
  expect_end(GpuRun({2, "coll --sizes 8 --backend nccl", "", "CUDA_VISIBLE_DEVICES="}), 2,
             {"rank 1", "GPU"});
}

TEST(SimulatedRefusal, ACaseThatCannotFit) {
  const GpuRun run({2, "coll --sizes 8,64M --backend nccl", "MOEBENCH_SIM_MEMORY_MIB=60"});
  expect_end(run, 2, {"GPU memory", "--sizes"});
  EXPECT_FALSE(std::filesystem::exists(run.path()));
}

TEST(SimulatedFailure, OutOfMemory) {
  expect_failure("coll --sizes 64K:4M --backend nccl",
                 "MOEBENCH_SIM_FAIL=cudaMalloc MOEBENCH_SIM_FAIL_FROM=12",
                 "cudaMalloc.*out of memory");
}

TEST(SimulatedFailure, AnOldDriver) {
  expect_end(GpuRun({2, "coll --sizes 8 --backend nccl", "", "MOEBENCH_SIM_DRIVER=11080"}), 3,
             {"rank 1: .*cudaGetDeviceCount", "driver", "11\\.8"});
}

TEST(SimulatedFailure, AnAsynchronousNcclError) {
  expect_failure("coll --op allreduce,broadcast --sizes 100K --backend nccl",
                 "MOEBENCH_SIM_FAIL=ncclBroadcast",
                 "ncclBroadcast.*remote error.*a simulated link went down");
}

TEST(SimulatedFailure, AKernelFault) {
  expect_failure("coll --op allgather --sizes 64K:4M --backend ipc",
                 "MOEBENCH_SIM_FAIL=cudaEventElapsedTime MOEBENCH_SIM_FAIL_FROM=10",
                 "cudaEventElapsedTime.*a kernel failed");
}

TEST(SimulatedTeeth, ARemovedStreamWaitGivesWrongData) {
  const GpuRun run({3, "p2p --sizes 100K --peers 1 --patterns fanout --backend ipc",
                    "MOEBENCH_SIM_DROP=cudaStreamWaitEvent MOEBENCH_SIM_LAZY_MS=60000"});
  EXPECT_EQ(run.outcome().status, 1) << run.outcome().err;
  EXPECT_GT(run.count({{"status", "wrong"}}), 0);
}

TEST(WithoutADriver, TheRealProgramRunsOnTheHostAndSaysWhyNotOnGpus) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver != 0) GTEST_SKIP() << "this host has a CUDA driver";
  const GpuRun run({.arguments = "coll --op allreduce --sizes 100K", .simulated = false});
  ASSERT_NO_FATAL_FAILURE(run.expect_passed("mpi,shm", "allreduce"));
  EXPECT_EQ(run.count({{"status", "skipped"}}), 3);
  EXPECT_THAT(run.read("summary.csv"), AllOf(HasSubstr("driver"), Not(HasSubstr("simulated"))));
  expect_end(GpuRun({.arguments = "coll --backend nccl", .simulated = false}), 2,
             {"nccl cannot run", "driver"});
}

}  // namespace
}  // namespace moebench::test
