#include <fmt/core.h>
#include <nccl.h>

#include "gpu_run.hpp"

namespace moebench::test {
namespace {

constexpr const char* all_collectives =
    "allreduce,allgather,reduce_scatter,alltoall,alltoallv,broadcast,reduce,gather,scatter,"
    "sendrecv,barrier";

struct Cluster {
  bool simulated;
  int ranks;
  int nodes = 1;
};

std::ostream& operator<<(std::ostream& out, const Cluster& cluster) {
  return out << cluster.ranks << "_ranks_on_" << cluster.nodes << "_nodes";
}

/// The same runs on simulated GPUs and on real ones.
class OnGpus : public ::testing::TestWithParam<Cluster> {
 protected:
  void SetUp() override {
    if (GetParam().simulated) return;
    int gpus = 0;
    const cudaError_t code = cudaGetDeviceCount(&gpus);
    if (code != cudaSuccess) GTEST_SKIP() << "no GPU: " << cudaGetErrorString(code);
    // The MPI library may not be CUDA-aware, and the GPUs may lack peer access.
    const GpuRun probe = run("coll --sizes 8", "mpi,nccl,cuda-mpi,ipc", false);
    backends = "nccl";
    for (const std::string name : {"cuda-mpi", "ipc"}) {
      if (probe.count({{"backend", name}, {"status", "skipped"}}) == 0) backends += "," + name;
    }
  }

  /// The simulated GPUs are too small for the 64 MiB case that `async` would add.
  static GpuRun run(std::string arguments, const std::string& names, bool named = true) {
    const auto [simulated, ranks, nodes] = GetParam();
    // It changes nothing where there are enough GPUs.
    if (!simulated) arguments += " --share-gpu";
    if (named) arguments += " --backend " + names;
    if (nodes > 1) arguments += " --ranks-per-node " + std::to_string((ranks + 1) / nodes);
    const bool aware = names.find("cuda-mpi") != std::string::npos;
    return GpuRun({ranks, arguments,
                   fmt::format("MOEBENCH_SIM_MEMORY_MIB=60 MOEBENCH_SIM_CUDA_AWARE={:d}", aware),
                   "", simulated});
  }

  /// Runs on `names`, and expects every case to carry the `labels`.
  static void passes(const std::string& arguments, const std::string& names, const char* operations,
                     const Row& labels = {}) {
    SCOPED_TRACE(arguments);
    const GpuRun result = run(arguments, names);
    ASSERT_NO_FATAL_FAILURE(result.expect_passed(names, operations));
    Row wanted = labels;
    wanted.insert({{"status", "ok"},
                   {"ranks", std::to_string(GetParam().ranks)},
                   {"nodes", std::to_string(GetParam().nodes)}});
    EXPECT_EQ(result.count(wanted), result.count({{"status", "ok"}}));
  }

  /// Without cuda-mpi, the simulator also catches host code that touches device memory.
  std::string stream_backends() const { return backends.ends_with("ipc") ? "nccl,ipc" : "nccl"; }

  std::string backends = "nccl,cuda-mpi,ipc";
};

constexpr const char* moe = "moe --hidden 384 --experts 7 --topk 3 --tokens 9 --dtype bf16,fp8";
constexpr const char* moe_operations = "dispatch,combine,roundtrip";

class EveryBenchmark : public OnGpus {};

TEST_P(EveryBenchmark, Moe) { passes(moe, backends, moe_operations); }

TEST_P(EveryBenchmark, Layer) {
  passes(
      "layer --hidden 48 --intermediate 20 --experts 5 --topk 2 --tokens 3 --shared-experts 1 "
      "--micro-batches 2 --backward --dtype nvfp4",
      stream_backends(), "forward,backward,experts,exchange");
}

TEST_P(EveryBenchmark, Coll) { passes("coll --op all --sizes 100K", backends, all_collectives); }

TEST_P(EveryBenchmark, Async) { passes("async --sizes 1K", backends, "allreduce"); }

TEST_P(EveryBenchmark, P2p) {
  if (GetParam().ranks > 1)
    return passes("p2p --sizes 100001 --peers 1", backends, "copy,latency,pattern");
  // Alone, a rank has only ipc's copies to and from the host to measure.
  const GpuRun alone = run("p2p --sizes 100001 --peers 1", backends);
  if (backends.ends_with("ipc")) return alone.expect_passed("ipc", "copy");
  EXPECT_EQ(alone.outcome().status, 2);
}

class Options : public OnGpus {};

TEST_P(Options, Graph) {
  const Row label{{"graph", "1"}};
  // Elsewhere the host takes part in a dispatch, which therefore cannot be a graph.
  if (backends.ends_with("ipc")) {
    passes(moe + std::string(" --graph"), "ipc", moe_operations,
           {{"graph", GetParam().nodes == 1 ? "1" : "0"}});
  }
  passes("coll --op all --sizes 100K --graph", stream_backends(), all_collectives, label);
  passes("p2p --sizes 100001 --peers 1 --graph", stream_backends(), "copy,latency,pattern",
         GetParam().nodes == 1 ? label : Row());
}

TEST_P(Options, Register) {
  if (NCCL_VERSION_CODE < NCCL_VERSION(2, 27, 0)) GTEST_SKIP() << "this NCCL has no windows";
  passes("coll --op all --sizes 100K --register", "nccl", all_collectives, {{"register", "1"}});
}

TEST_P(Options, BlocksAndAnEmptyRank) {
  passes(moe + std::string(" --blocks 1 --empty-ranks 1 --dropped 20"), stream_backends(),
         moe_operations, {{"blocks", "1"}});
}

TEST_P(Options, Fp4) {
  // Each type costs ipc a start-up check, which is slow on the simulator.
  const std::string dtype = GetParam().nodes == 1 ? "mxfp4" : "nvfp4";
  passes("moe --hidden 1061 --experts 7 --topk 3 --tokens 3 --dtype " + dtype, backends,
         moe_operations);
}

TEST_P(Options, RankLayout) {
  // Longer rows make a batch of fewer handles, each of which maps peer memory twice.
  const std::string by_rank =
      "moe --hidden 4096 --experts 7 --topk 3 --tokens 9 --dtype fp8 --layout rank";
  passes(by_rank + " --dropped 20 --uneven-tokens 50", backends, moe_operations,
         {{"layout", "rank"}});
  if (backends.ends_with("ipc") && GetParam().nodes == 1)
    passes(by_rank + " --graph", "ipc", moe_operations, {{"graph", "1"}});
}

TEST_P(Options, AllgatherAndChain) {
  const std::string gathered =
      "moe --hidden 8192 --experts 7 --topk 3 --tokens 4 --dtype fp8 --route allgather --chain 2";
  passes(gathered + " --dropped 20 --uneven-tokens 50", backends, "roundtrip,period",
         {{"route", "allgather"}});
  if (backends.ends_with("ipc") && GetParam().nodes == 1) {
    passes(gathered + " --route alltoall --layout rank --graph", "ipc", "roundtrip,period",
           {{"graph", "1"}});
  }
}

TEST_P(Options, EveryTypeAndReduction) {
  passes("coll --op allreduce --sizes 130K --dtype all --redop all", backends, "allreduce");
}

TEST_P(Options, InPlaceWithAnotherRootAndColdCaches) {
  passes("coll --op all --sizes 100K --in-place --root 1 --cache cold", backends,
         "allreduce,gather");
}

auto shapes(bool simulated) {
  return ::testing::Values(Cluster{simulated, 1}, Cluster{simulated, 2}, Cluster{simulated, 3},
                           Cluster{simulated, 4}, Cluster{simulated, 4, 2});
}

/// The second has nodes of two ranks and of one.
auto odd_shapes(bool simulated) {
  return ::testing::Values(Cluster{simulated, 2}, Cluster{simulated, 3, 2});
}

INSTANTIATE_TEST_SUITE_P(Simulated, EveryBenchmark, shapes(true),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Hardware, EveryBenchmark, shapes(false),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Simulated, Options, odd_shapes(true), ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Hardware, Options, odd_shapes(false), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace moebench::test
