#include "topology/placement.hpp"

#include <algorithm>
#include <map>
#include <random>

#include "samples.hpp"

namespace moebench::test {
namespace {

using Sets = std::vector<std::vector<int>>;

/// Core c has the CPUs c and c + the core count, as on x86.
Machine synthetic(int nodes, int cores_per_node, const std::vector<int>& gpu_nodes = {}) {
  Machine machine;
  const int cores = nodes * cores_per_node;
  for (int node = 0; node < nodes; ++node) machine.numa_nodes.push_back({node, {}, gib});
  for (int cpu = 0; cpu < 2 * cores; ++cpu) {
    if (cpu < cores) machine.cores.push_back({cpu, cpu + cores});
    machine.numa_nodes[cpu % cores / cores_per_node].cpus.push_back(cpu);
    machine.allowed_cpus.push_back(cpu);
  }
  for (const int node : gpu_nodes) {
    machine.gpus.push_back({.index = static_cast<int>(machine.gpus.size()),
                            .cpus = machine.numa_nodes[node].cpus,
                            .numa = node});
  }
  return machine;
}

Placement unbound(const Machine& machine, std::size_t ranks, Bind bind = Bind::automatic) {
  return plan_placement(machine, bind, Sets(ranks, machine.allowed_cpus));
}

/// Each binding as CPUs@NUMA, and /GPU if it has one.
std::string bindings(const Placement& placement) {
  std::vector<std::string> words;
  words.reserve(placement.bindings.size());
  for (const CpuBinding& binding : placement.bindings) {
    words.push_back(fmt::format("{}@{}{}", format_ranges(binding.cpus), binding.numa,
                                binding.gpu < 0 ? "" : fmt::format("/{}", binding.gpu)));
  }
  return join(words, " ");
}

TEST(Placement, EachModeSpreadsRanksOverNumaNodes) {
  const Machine machine = synthetic(2, 4);
  EXPECT_EQ(bindings(unbound(machine, 3)), "0-1,8-9@0 2-3,10-11@0 4-7,12-15@1");
  EXPECT_EQ(bindings(unbound(machine, 3, Bind::core)), "0,8@0 2,10@0 4,12@1");
  EXPECT_EQ(bindings(unbound(machine, 3, Bind::numa)), "0-3,8-11@0 0-3,8-11@0 4-7,12-15@1");
  EXPECT_EQ(bindings(unbound(machine, 2, Bind::none)), "0-15@-1 0-15@-1");
  EXPECT_EQ(parse_name(bind_names, "Auto", "--bind"), Bind::automatic);
}

TEST(Placement, AutoKeepsOnlyASensibleBinding) {
  const Machine machine = synthetic(2, 4);
  const auto plan = [&](const Sets& sets) {
    return plan_placement(machine, Bind::automatic, sets);
  };
  EXPECT_TRUE(plan({{1, 9}, {0, 8}}).kept_launcher_binding);
  EXPECT_EQ(bindings(plan({{1, 9}, {0, 8}})), "1,9@0 0,8@0");
  EXPECT_TRUE(plan({{5}}).kept_launcher_binding);
  EXPECT_FALSE(unbound(machine, 1).kept_launcher_binding);
  EXPECT_EQ(bindings(unbound(machine, 1)), "0-3,8-11@0");
  // Two ranks on the threads of one core while the third has two cores.
  EXPECT_EQ(bindings(plan({{0}, {8}, {1, 2}})), "0,8@0 1@0 2@0");
  // Open MPI binds three or more ranks to whole sockets.
  EXPECT_EQ(bindings(plan({{0, 1}, {4, 5}, {0, 1}})), "0@0 4-5@1 1@0");
  EXPECT_EQ(bindings(plan({{4, 5}, {0, 1}, {4, 5}, {0, 1}})), "4@1 0@0 5@1 1@0");
  // Only for want of a core does a rank leave the launcher's NUMA node.
  EXPECT_EQ(bindings(plan({{0}, {0}, {4, 5}})), "0@0 4@1 5@1");
}

TEST(Placement, KnowsWhenCoresAreShared) {
  const Machine machine = synthetic(1, 4);
  EXPECT_FALSE(unbound(machine, 4, Bind::none).cores_shared);
  EXPECT_TRUE(unbound(machine, 5, Bind::none).cores_shared);
  EXPECT_TRUE(plan_placement(machine, Bind::automatic, Sets{{0}, {4}}).cores_shared);
  EXPECT_TRUE(plan_placement(machine, Bind::none, Sets{{0}, {0}, {1, 2, 3}}).cores_shared);
  EXPECT_FALSE(plan_placement(machine, Bind::none, Sets{{0, 1, 2}, {0, 1}, {0}}).cores_shared);
}

TEST(Placement, SurplusRanksTakeHardwareThreadsAndThenShare) {
  const Machine machine = synthetic(1, 2);
  EXPECT_EQ(bindings(unbound(machine, 3)), "0@0 2@0 1,3@0");
  EXPECT_EQ(bindings(unbound(machine, 5)), "0,2@0 0,2@0 0,2@0 1@0 3@0");
}

TEST(Placement, CopesWithIrregularNodes) {
  Machine machine = synthetic(2, 4);
  EXPECT_EQ(bindings(plan_placement(machine, Bind::core, Sets(4, {0, 4, 5, 6, 7, 99}))),
            "0@0 4@1 6@1 7@1");
  machine.numa_nodes[0].memory_bytes = 0;
  machine.numa_nodes.push_back({2, {}, gib});
  EXPECT_EQ(bindings(unbound(machine, 2, Bind::core)), "4,12@1 6,14@1");
  EXPECT_EQ(bindings(plan_placement(Machine{}, Bind::core, Sets{{3}})), "3@-1");
  EXPECT_TRUE(unbound(machine, 0).bindings.empty());
}

TEST(Placement, RanksSitByTheirGpus) {
  const Machine machine = synthetic(2, 2, {1, 1, 0, 0});
  EXPECT_EQ(bindings(unbound(machine, 4)), "2,6@1/0 3,7@1/1 0,4@0/2 1,5@0/3");
  EXPECT_EQ(bindings(unbound(machine, 2)), "2,6@1/0 3,7@1/1");
  // Where the CPUs are given, the GPUs follow them.
  EXPECT_EQ(bindings(plan_placement(machine, Bind::automatic, Sets{{0}, {2}})), "0@0/2 2@1/0");
  EXPECT_EQ(bindings(plan_placement(machine, Bind::core, Sets(2, {0, 1}))), "0@0/2 1@0/3");
  // A core of its own matters more than a near GPU.
  EXPECT_EQ(bindings(unbound(synthetic(2, 1, {0, 0}), 2)), "0,2@0/0 1,3@1/1");
}

/// What must hold for any rank count and any allowed set.
void expect_sound_plans(const Machine& machine) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 60; ++trial) {
    std::vector<int> allowed = machine.allowed_cpus;
    std::erase_if(allowed, [&](int) { return trial % 2 == 1 && random() % 3 == 0; });
    const std::size_t cores = cores_in(machine, allowed);
    if (cores == 0) continue;
    const std::size_t ranks = 1 + random() % (2 * cores);
    for (const Bind bind : {Bind::automatic, Bind::core, Bind::numa}) {
      const Placement placement = plan_placement(machine, bind, Sets(ranks, allowed));
      SCOPED_TRACE(format_ranges(allowed) + ": " + bindings(placement));
      ASSERT_EQ(placement.bindings.size(), ranks);
      EXPECT_EQ(placement.cores_shared, ranks > cores);
      std::vector<int> used;
      std::size_t claimed = 0;
      std::map<int, std::size_t> ranks_on_gpu;
      for (const CpuBinding& binding : placement.bindings) {
        EXPECT_FALSE(binding.cpus.empty());
        EXPECT_TRUE(std::includes(allowed.begin(), allowed.end(), binding.cpus.begin(),
                                  binding.cpus.end()));
        EXPECT_EQ(binding.gpu >= 0, !machine.gpus.empty());
        EXPECT_TRUE(binding.gpu < 0 || ranks_on_gpu[binding.gpu]++ * machine.gpus.size() < ranks);
        EXPECT_TRUE(placement.kept_launcher_binding ||
                    numa_nodes_of(machine, binding.cpus).size() <= 1);
        used.insert(used.end(), binding.cpus.begin(), binding.cpus.end());
        claimed += cores_in(machine, binding.cpus);
      }
      EXPECT_TRUE(bind != Bind::core || claimed == ranks);
      EXPECT_TRUE(bind == Bind::numa || ranks > cores || claimed == cores_in(machine, used));
    }
  }
}

TEST(Placement, IsSoundOnSyntheticMachines) {
  expect_sound_plans(synthetic(1, 1));
  expect_sound_plans(synthetic(3, 5));
  expect_sound_plans(synthetic(4, 3, {3, 3, 3, 1, 0}));
}

TEST(Placement, IsSoundOnRealMachines) {
  SKIP_WITHOUT_DATA();
  for (const char* name : {"16amd64-8n2c-cpusets", "16em64t-4s2c2t-offlines", "24em64t-2n6c2t-pci",
                           "nvidiaDGX2", "power8gpudistances"}) {
    SCOPED_TRACE(name);
    expect_sound_plans(real_machine(name));
  }
}

TEST(Placement, RealMachinesGetTheExpectedBindings) {
  SKIP_WITHOUT_DATA();
  EXPECT_EQ(bindings(unbound(real_machine("16amd64-8n2c-cpusets"), 5)), "2@1 3@1 5@2 6@3 0-1@-1");
  EXPECT_EQ(bindings(unbound(real_machine("16em64t-4s2c2t-offlines"), 3)), "0,4,12@0 1,6@0 3,15@0");
  EXPECT_EQ(bindings(unbound(real_machine("24em64t-2n6c2t-pci"), 3, Bind::core)),
            "0,12@0/0 1,13@1/1 7,19@1/2");
  EXPECT_EQ(bindings(unbound(real_machine("nvidiaDGX2"), 4)), "0@0/0 1@0/1 24@1/8 25@1/9");
  EXPECT_EQ(bindings(unbound(real_machine("power8gpudistances"), 4)),
            "0-1,8-9@0/0 16-17,24-25@0/1 80-81,88-89@1/2 96-97,104-105@1/3");
  const Placement full = unbound(real_machine("nvidiaDGX2"), 16);
  for (int rank = 0; rank < 16; ++rank) {
    EXPECT_EQ(full.bindings[rank].gpu, rank);
    EXPECT_EQ(full.bindings[rank].numa, rank / 8);
  }
}

}  // namespace
}  // namespace moebench::test
