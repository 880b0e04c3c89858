#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "run/launch/gpu_choice.hpp"

namespace moebench::test {
namespace {

using Sets = std::vector<std::vector<int>>;

std::string bus_id(int gpu) { return fmt::format("0000:{:02x}:00.0", 0x1a + gpu); }

/// CPUs 0-3 and GPUs 0-1 on one NUMA node, and CPUs 4-7 and GPUs 2-3 on the other.
Machine two_sockets() {
  Machine machine{.numa_nodes = {{0, {0, 1, 2, 3}, 1}, {1, {4, 5, 6, 7}, 1}}};
  for (int cpu = 0; cpu < 8; ++cpu) {
    machine.cores.push_back({cpu});
    machine.allowed_cpus.push_back(cpu);
  }
  for (int gpu = 0; gpu < 4; ++gpu)
    machine.gpus.push_back({gpu, bus_id(gpu), "", machine.numa_nodes[gpu / 2].cpus, gpu / 2});
  return machine;
}

/// For each rank, "ordinal:GPU@NUMA node". Without `launched` no rank was bound.
std::string bindings(const Sets& visible, Sets launched = {}) {
  const Machine machine = two_sockets();
  if (launched.empty()) launched.assign(visible.size(), machine.allowed_cpus);
  std::vector<std::vector<VisibleGpu>> seen;
  for (const auto& gpus : visible) {
    seen.emplace_back();
    for (const int number : gpus) {
      VisibleGpu& gpu = seen.back().emplace_back();
      std::to_string(number).copy(gpu.uuid.data(), gpu.uuid.size());
      bus_id(number).copy(gpu.bus_id.data(), gpu.bus_id.size());
    }
  }
  const GpuPlacement chosen = place_by_gpus(machine, Bind::automatic, launched, seen);
  std::vector<std::string> words;
  words.reserve(visible.size());
  for (const CpuBinding& binding : chosen.placement.bindings)
    words.push_back(
        fmt::format("{}:{}@{}", chosen.ordinals[words.size()], binding.gpu, binding.numa));
  return join(words, " ");
}

TEST(GpuChoice, UnboundRanksSitBesideTheVisibleGpus) {
  EXPECT_EQ(bindings(Sets(4, {0, 1, 2, 3})), "0:0@0 1:1@0 2:2@1 3:3@1");
  EXPECT_EQ(bindings(Sets(2, {2, 3})), "0:2@1 1:3@1");
  EXPECT_EQ(bindings(Sets(2, {3, 0})), "0:3@1 1:0@0");
}

TEST(GpuChoice, BoundRanksTakeAGpuNearThem) {
  EXPECT_EQ(bindings(Sets(4, {0, 1, 2, 3}), {{0}, {4}, {1}, {5}}), "0:0@0 2:2@1 1:1@0 3:3@1");
}

TEST(GpuChoice, AFarGpuBeatsSharingANearOne) {
  EXPECT_EQ(bindings(Sets(4, {0, 1, 2, 3}), {{0}, {1}, {2}, {4}}), "0:0@0 1:1@0 3:3@0 2:2@1");
}

TEST(GpuChoice, ARankWithOneGpuKeepsIt) {
  EXPECT_EQ(bindings({{2}, {0}}), "0:2@1 0:0@0");
  EXPECT_EQ(bindings({{0, 2}, {0}}), "1:2@1 0:0@0");
}

TEST(GpuChoice, TooFewGpusAreSharedEvenly) {
  EXPECT_EQ(bindings(Sets(4, {0, 2})), "0:0@0 1:2@1 0:0@0 1:2@1");
}

TEST(GpuChoice, AGpuThatTheTopologyLacksIsStillTaken) {
  EXPECT_EQ(bindings(Sets(2, {8, 9})), "0:0@0 1:1@1");
}

TEST(GpuChoice, WithoutGpusThePlanIsTheHosts) { EXPECT_EQ(bindings(Sets(2)), "-1:0@0 -1:1@0"); }

}  // namespace
}  // namespace moebench::test
