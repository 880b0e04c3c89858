#include "run/launch/thread_cores.hpp"

#include <numeric>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "run/launch/early_pinning.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using Sets = std::vector<std::vector<int>>;

std::vector<int> run_of(int first, int count) {
  std::vector<int> cpus(count);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

/// Two packages of two NUMA nodes of four cores.
Machine sixteen_cores() {
  Machine machine{.allowed_cpus = run_of(0, 16)};
  for (const int cpu : machine.allowed_cpus) machine.cores.push_back({cpu});
  for (int id = 0; id < 4; ++id) machine.numa_nodes.push_back({id, run_of(4 * id, 4), gib});
  for (int id = 0; id < 2; ++id) machine.packages.push_back({id, run_of(8 * id, 8)});
  return machine;
}

std::string cores(const Sets& launched, std::size_t threads, Bind bind = Bind::automatic) {
  std::vector<std::string> words;
  for (const CpuBinding& one : place_threads(sixteen_cores(), bind, launched, threads).bindings)
    words.push_back(format_ranges(one.cpus));
  return join(words, " ");
}

TEST(ThreadCores, LieAsCloseTogetherAsAllRanksCan) {
  const auto unbound = [](std::size_t ranks) { return Sets(ranks, run_of(0, 16)); };
  EXPECT_EQ(cores(unbound(4), 3), "0-2 4-6 8-10 12-14");
  EXPECT_EQ(cores(unbound(2), 6), "0-5 8-13");
  EXPECT_EQ(cores(unbound(2), 8), "0-7 8-15");
  EXPECT_EQ(cores(unbound(1), 16), "0-15");
  EXPECT_EQ(cores(unbound(2), 2, Bind::none), "0-15 0-15");
}

TEST(ThreadCores, AreNobodyElsesInAnyModeOrAreRefused) {
  const Machine machine = sixteen_cores();
  for (const Bind bind : {Bind::automatic, Bind::core, Bind::numa}) {
    for (std::size_t ranks = 1; ranks <= 8; ++ranks) {
      for (std::size_t threads = 2; threads * ranks <= 16; ++threads) {
        std::set<int> taken;
        for (const CpuBinding& one :
             place_threads(machine, bind, Sets(ranks, run_of(0, 16)), threads).bindings) {
          EXPECT_EQ(one.cpus.size(), threads);
          taken.insert(one.cpus.begin(), one.cpus.end());
        }
        EXPECT_EQ(taken.size(), ranks * threads);
      }
    }
  }
  EXPECT_THAT(refusal([] { cores({{0}, {1}}, 2); }),
              HasSubstr("needs 4 cores for this host's 2 ranks, but the launcher gave 2"));
}

TEST(ThreadCores, StayWhereTheLauncherPutTheRank) {
  EXPECT_EQ(cores({run_of(8, 8), run_of(0, 8)}, 4), "8-11 0-3");
  EXPECT_EQ(cores({run_of(4, 4), run_of(0, 4), run_of(4, 4), run_of(0, 4)}, 2), "4-5 0-1 6-7 2-3");
  EXPECT_EQ(cores({{0}, {1, 2, 3}}, 2), "0-1 2-3");
}

TEST(ThreadCores, AHardwareThreadIsNoCore) {
  const Machine machine{.cores = {{0, 2}, {1, 3}}, .allowed_cpus = run_of(0, 4)};
  EXPECT_EQ(split_by_core(machine, std::vector{0, 1, 2}), (Sets{{0, 2}, {1}}));
  EXPECT_THAT(refusal([&] { place_threads(machine, Bind::core, Sets{run_of(0, 4)}, 3); }),
              HasSubstr("gave 2"));
}

// Before MPI_Init, that many ranks do not look for GPUs.
TEST(EarlyPinning, ManyHostRanksSitAlikeWhetherOrNotTheGpusAreKnown) {
  Machine with_gpu = sixteen_cores();
  with_gpu.gpus.push_back({.cpus = run_of(12, 4), .numa = 3});
  const auto first_rank = [](const Machine& machine, std::size_t ranks) {
    return plan_ranks(machine, {}, Sets(ranks, run_of(0, 16)),
                      std::vector<std::vector<VisibleGpu>>(ranks))
        .placement.bindings[0]
        .numa;
  };
  EXPECT_EQ(first_rank(with_gpu, 2), 3);
  EXPECT_EQ(first_rank(with_gpu, 32), first_rank(sixteen_cores(), 32));
}

}  // namespace
}  // namespace moebench::test
