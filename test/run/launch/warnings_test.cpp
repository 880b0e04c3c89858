#include "run/launch/warnings.hpp"

#include "base/files.hpp"
#include "base/units.hpp"
#include "support/fixtures.hpp"
#include "text/text_file.hpp"

namespace moebench::test {
namespace {

using ::testing::IsEmpty;
using ::testing::Pair;

/// CPUs 0-1,4-5 and the GPU at 81:00 are on NUMA node 0, and the others and 41:00 on node 1.
Texts flaws(const std::vector<std::vector<int>>& launched, const std::vector<int>& memory,
            const std::string& gpu = "") {
  const Machine machine =
      parse_machine(read_text(source_path("test/topology/data/node.hwloc.xml"), mib), "node");
  return binding_flaws(machine, plan_placement(machine, Bind::none, launched), 0, memory, gpu);
}

TEST(CpuBinding, OneBesideItsMemoryAndGpuHasNoFlaw) {
  EXPECT_THAT(flaws({{0, 1}, {2, 3}}, {0, 1}, "0000:81:00.0"), IsEmpty());
  EXPECT_THAT(flaws({{2, 3}}, {1}, "0000:41:00.0"), IsEmpty());
  EXPECT_THAT(flaws({{2, 3}}, {}, "0000:ff:00.0"), IsEmpty());
}

TEST(CpuBinding, EachFlawIsFound) {
  EXPECT_THAT(flaws({{0}, {4}}, {0}), ElementsAre(Pair("cores", "is one of 2 ranks on 1 core")));
  EXPECT_THAT(flaws({{2, 6}}, {0}),
              ElementsAre(Pair("memory", "runs on CPUs 2,6, with memory on NUMA node 0")));
  EXPECT_THAT(flaws({{0, 1, 2, 3}}, {0, 1}), ElementsAre(Pair("drift", HasSubstr("2 packages"))));
  EXPECT_THAT(flaws({{0, 1}}, {0, 1}, "0000:41:00.0"),
              ElementsAre(Pair("gpu", HasSubstr("0000:41:00.0 is beside CPUs 2-3,6-7"))));
}

TEST(CpuBinding, AGpuRankNeedsASecondCore) {
  EXPECT_THAT(flaws({{0, 4}}, {0}), IsEmpty());
  EXPECT_THAT(flaws({{0, 4}}, {0}, "0000:81:00.0"),
              ElementsAre(Pair("gpu_cores", "runs on CPUs 0,4")));
  EXPECT_THAT(flaws({{0, 1}, {0, 1}}, {0}, "0000:81:00.0"),
              ElementsAre(Pair("gpu_cores", "is one of 2 ranks on 2 cores")));
}

TEST(CpuBinding, AMoveAfterMpiHasStartedIsAFlawOnlyIfItLeavesTheNumaNode) {
  const Machine machine =
      parse_machine(read_text(source_path("test/topology/data/node.hwloc.xml"), mib), "node");
  using Cpus = std::vector<int>;
  EXPECT_THAT(late_move_flaws(machine, Cpus{0, 1}, Cpus{2}),
              ElementsAre(Pair("moved", "went from NUMA node 0 to 1")));
  EXPECT_THAT(late_move_flaws(machine, Cpus{0}, Cpus{1}), IsEmpty());
  EXPECT_THAT(late_move_flaws(machine, Cpus{0, 1, 2, 3}, Cpus{2}), IsEmpty());
}

/// The warnings for nodes of 8 ranks, each rank with the recorded variables that `of` gives it.
Texts warnings(int ranks, const std::function<Texts(int rank)>& of) {
  std::map<Texts, std::vector<int>> holders;
  std::vector<std::string> hosts;
  std::vector<int> local_ranks;
  for (int rank = 0; rank < ranks; ++rank) {
    holders[comparable_settings(of(rank))].push_back(rank);
    hosts.push_back(fmt::format("n{}", rank / 8));
    local_ranks.push_back(rank % 8);
  }
  std::vector<Variant> variants;
  variants.reserve(holders.size());
  for (const auto& [settings, members] : holders) variants.push_back({settings, members});
  return launch_warnings({}, variants, hosts, local_ranks);
}

TEST(Variables, OneThatMissedANodeNamesIt) {
  const auto of = [](int rank) {
    return rank / 8 == 300 ? Texts{} : Texts{{"env.NCCL_ALGO", "Ring"}};
  };
  EXPECT_THAT(warnings(4096, of),
              ElementsAre(Pair("NCCL_ALGO",
                               HasSubstr("NCCL_ALGO is 'Ring' on ranks 0-2399,2408-4095 (n0, n1, "
                                         "n2, n3 and 507 more) but not set on ranks 2400-2407 "
                                         "(n300)"))));
}

TEST(Variables, WhatLaunchersAndWrappersGiveEachRankIsNoDifference) {
  const auto of = [](int rank) {
    Texts variables{{"env.UCX_NET_DEVICES", fmt::format("mlx5_{}:1", rank % 8)}};
    for (const char* name :
         {"host", "env.CUDA_VISIBLE_DEVICES", "env.SLURM_CPU_BIND_LIST", "env.MV2_COMM_WORLD_RANK",
          "env.OMPI_MCA_mpi_oversubscribe", "env.I_MPI_PIN_INFO", "env.NCCL_DEBUG_FILE",
          "env.MPIR_CVAR_CH3_INTERFACE_HOSTNAME"}) {
      variables[name] = std::to_string(rank);
    }
    return variables;
  };
  EXPECT_THAT(warnings(20, of), IsEmpty());
}

TEST(Variables, ANodeWithOtherDevicesOrAnotherDriverIsADifference) {
  const auto of = [](int rank) {
    return Texts{{"env.NCCL_IB_HCA", rank == 9 ? "none" : fmt::format("mlx5_{}", rank % 2)},
                 {"cuda_driver", rank < 16 ? "13.0" : "12.4"}};
  };
  EXPECT_THAT(warnings(24, of),
              ElementsAre(Pair("NCCL_IB_HCA", HasSubstr("'none' on rank 9 (n1)")),
                          Pair("cuda_driver", HasSubstr("'12.4' on ranks 16-23 (n2)"))));
}

TEST(Variables, AWarningStaysShortWhenEveryRankDiffers) {
  const Texts all = warnings(4096, [](int rank) {
    return Texts{{"env.UCX_TLS", std::to_string(rank)}, {"env.FI_X", std::to_string(rank % 2)}};
  });
  ASSERT_EQ(all.size(), 2);
  for (const auto& [name, text] : all) EXPECT_LT(text.size(), 400) << text;
}

}  // namespace
}  // namespace moebench::test
