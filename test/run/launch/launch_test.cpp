#include "base/units.hpp"
#include "run/launch/environment.hpp"
#include "run/launch/memory_budget.hpp"
#include "run/launch/mpi_session.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

TEST(Launch, OneRanksBadInputStopsAllWithItsMessage) {
  const auto world = MpiRanks::world();
  const auto read_on_rank_1 = [&] {
    if (world->rank() == 1) throw InputError("no such file");
  };
  EXPECT_EQ(refusal([&] { agree_on_input(*world, read_on_rank_1); }), "rank 1: no such file");
}

TEST(Launch, RanksSitWhereThePlanPutsThem) {
  const auto world = MpiRanks::world();
  const Pinning pinning(*world, Bind::core);
  EXPECT_EQ(Binder().current_cpus(), pinning.binding().cpus);
  EXPECT_EQ(cores_in(pinning.machine(), pinning.binding().cpus), 1U);
  const auto first_cpus = world->all_gather(pinning.binding().cpus.at(0));
  EXPECT_EQ(first_cpus[0] == first_cpus[1], pinning.placement().cores_shared);
  EXPECT_EQ(describe_rank(*world, pinning).attachments.contains("hwloc_xml"), world->rank() == 0);
}

TEST(Launch, SecretsAreNeverRecorded) {
  for (const char* name : {"NCCL_DEBUG", "UCX_TLS", "OMPI_MCA_btl", "SLURM_JOB_ID"})
    EXPECT_TRUE(is_recorded_variable(name)) << name;
  for (const char* name :
       {"HF_TOKEN", "PATH", "NCCL_API_KEY", "SLURM_JWT", "OMPI_MCA_orte_precondition_transports"}) {
    EXPECT_FALSE(is_recorded_variable(name)) << name;
  }
}

TEST(Memory, TheTightestCgroupAboveTheProcessCounts) {
  const Scratch root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   4000 kB\n");
  EXPECT_EQ(free_memory(root.path()).total, 4000 * kib);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 300000\nfile 500000\nshmem 100000\n");
  EXPECT_EQ(free_memory(root.path()).total, 600000);
  root.write("proc/self/cgroup", "3:cpu:/x\n4:memory:/old\n");
  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(free_memory(root.path()).total, 5000);
}

TEST(Memory, TheRanksOfAHostAreAddedUp) {
  const auto world = MpiRanks::world();
  const double free = world->all_gather(free_memory())[0].total;
  const auto shortages =
      MemoryBudget(*world, *world).shortages(std::array{MemoryNeed{1e6}, MemoryNeed{0.8 * free}});
  EXPECT_THAT(shortages,
              ElementsAre("", AllOf(HasSubstr("of memory for 2 ranks"), HasSubstr("free"))));
}

}  // namespace
}  // namespace moebench::test
