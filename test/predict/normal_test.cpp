#include <fmt/core.h>

#include "predict/times.hpp"
#include "support/process.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

/// All-reduces of H100s that take the expected time, but never pass `algbw` GB/s.
std::string verdict_of(int ranks, double algbw, const Texts& environment = {}) {
  MadeRun run(ranks);
  const auto nodes = static_cast<std::size_t>(ranks / 8);
  for (int rank = 0; rank < ranks; ++rank) {
    run.ranks[rank].environment.insert(environment.begin(), environment.end());
    run.ranks[rank].environment.emplace(keys::gpu_name, "NVIDIA H100 80GB HBM3");
    for (const std::uint64_t size : {1U << 10U, 1U << 24U, 1U << 30U}) {
      const auto bytes = static_cast<double>(size);
      const double usual =
          predict_collective(*find_system("h100-sxm"), {CollOp::allreduce, 8 * nodes, nodes, bytes})
              .us;
      CaseRecord& record = run.add(rank, {"coll", "allreduce", "nccl", 0, ranks / 8, "fp32", size},
                                   ranks, {std::max(usual, bytes / algbw / 1e3)});
      record.order = static_cast<std::int64_t>(size);
      record.facts[keys::bus_factor] = 2 - 2.0 / ranks;
    }
  }
  EXPECT_EQ(run.report().status, ExitStatus::success);
  return run.text("summary.md");
}

TEST(Normal, AHealthyRunSaysHowItStands) {
  EXPECT_THAT(verdict_of(16, 1e3), AllOf(HasSubstr("OK: "), HasSubstr("reach 100% of the expected"),
                                         Not(HasSubstr("SLOW"))));
  EXPECT_THAT(verdict_of(8, 5, {{keys::gpu_name, "NVIDIA H100 PCIe"}}),
              AllOf(HasSubstr("The speed was not judged"), Not(HasSubstr("SLOW"))));
  EXPECT_THAT(verdict_of(8, 5, {{"simulated", "1"}, {keys::system, "h100-sxm"}}),
              Not(HasSubstr("SLOW")));
}

TEST(Normal, ASlowRunGetsItsSizeAndItsCause) {
  EXPECT_THAT(verdict_of(8, 12), AllOf(HasSubstr("SLOW: "), HasSubstr("slow from 16 MiB on"),
                                       HasSubstr("matches PCIe"), Not(HasSubstr("OK: "))));
  EXPECT_THAT(verdict_of(16, 45), HasSubstr("matches a single NIC"));
  EXPECT_THAT(verdict_of(16, 3), HasSubstr("how sockets look"));
  EXPECT_THAT(verdict_of(16, 12, {{keys::nccl_network, "Socket"}}), HasSubstr("NCCL used sockets"));
  EXPECT_THAT(verdict_of(16, 20, {{keys::nccl_network, "IB"}, {keys::gpudirect, "no"}}),
              AllOf(HasSubstr("GPUDirect RDMA was off"), Not(HasSubstr("sockets"))));
  EXPECT_THAT(verdict_of(16, 80, {{keys::nccl_nics, "a,b"}}), HasSubstr("2 NICs for 8 GPUs"));
}

TEST(Normal, OnlyAnUnambiguousNameTellsTheSystem) {
  for (const auto& [gpu, system] : {std::pair("A100-SXM4-40GB", "a100-sxm"),
                                    {"NVIDIA H200", "h200-sxm"},
                                    {"NVIDIA GH200 120GB", "gh200"},
                                    {"NVIDIA GB300", "gb300"}}) {
    EXPECT_EQ(system_of_gpu(gpu), find_system(system)) << gpu;
  }
  for (const char* gpu : {"", "NVIDIA H100", "NVIDIA H200 NVL", "NVIDIA A100-PCIE-40GB",
                          "Tesla K80", "NVIDIA B200, NVIDIA H200"}) {
    EXPECT_EQ(system_of_gpu(gpu), nullptr) << gpu;
  }
}

TEST(Normal, OfTheRealLogsOnlyTheSlowOneIsSlow) {
  SKIP_WITHOUT_DATA();
  const Scratch scratch;
  const auto imported = [&](const std::string& log, const Words& options = {}) {
    std::filesystem::remove_all(scratch.path("run"));
    EXPECT_EQ(run_moebench(Words{"import", data_path("logs/" + log), "--out", scratch.path("run")} +
                           options)
                  .status,
              0);
    return scratch.read("run/summary.md");
  };
  for (const char* log :
       {"nccl-tests/v2.17.1-cscs-gh200-2node-fast.log", "pairwise/h100-10node-healthy",
        "nccl-tests/v2.17.8-h100x8-five-ops.log", "nccl-tests/v2.17.8-h100-10node.log"}) {
    EXPECT_THAT(imported(log), AllOf(HasSubstr("Nothing is far below"), Not(HasSubstr("SLOW"))))
        << log;
  }
  for (const Row& row : read_csv(scratch.path("run/summary.csv"))) {
    if (row.at("op") == "sendrecv") continue;
    EXPECT_NEAR(number(row, "expected_percent"), 100, 35);
    EXPECT_NEAR(
        number(row, "expected_percent") * number(row, "median_us") / number(row, "expected_us"),
        100, 0.01);
  }
  const std::string slow = "nccl-tests/v2.17.1-cscs-gh200-2node-slow.log";
  EXPECT_THAT(imported(slow), AllOf(HasSubstr("SLOW: "), HasSubstr("sockets")));

  // A run keeps its system's file, and a report may name another.
  const std::string file = scratch.write("thin.json", R"({"base": "gh200", "network_GBps": 1})");
  EXPECT_THAT(imported(slow, {"--system", file}), Not(HasSubstr("SLOW")));
  std::filesystem::remove(file);
  EXPECT_THAT(run_moebench({"report", scratch.path("run")}).out, HasSubstr("far below what thin"));
  const Outcome outcome = run_moebench({"report", scratch.path("run"), "--system", "h100-sxm"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("SLOW: "));
}

}  // namespace
}  // namespace moebench::test
