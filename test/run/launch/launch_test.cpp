#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "base/units.hpp"
#include "moebench/comm.hpp"
#include "run/launch/environment.hpp"
#include "run/launch/memory_budget.hpp"
#include "run/launch/mpi_session.hpp"
#include "run/launch/thread_cores.hpp"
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

TEST(Launch, EachThreadIsPinnedToItsOwnCore) {
  const auto alone = MpiRanks::duplicate(MPI_COMM_SELF);
  const Binder binder;
  const std::vector<int> before = binder.current_cpus();
  const Machine machine = parse_machine(binder.hwloc_xml(), "this node");
  if (cores_in(machine, machine.allowed_cpus) < 2) GTEST_SKIP() << "this needs two cores";
  binder.bind(machine.allowed_cpus);
  const Pinning pinning(*alone, {.threads = 2}, {}, {});
  const auto own_cpus = [&] {
    cpu_set_t set{};
    sched_getaffinity(0, sizeof set, &set);
    std::vector<int> cpus = machine.allowed_cpus;
    std::erase_if(cpus, [&](int cpu) { return !CPU_ISSET(cpu, &set); });
    return cpus;
  };
  const auto cores = split_by_core(machine, pinning.binding().cpus);
  std::thread([&] {
    pinning.thread_pinner()(1);
    EXPECT_EQ(own_cpus(), cores.at(1));
  }).join();
  EXPECT_EQ(own_cpus(), cores.at(0));
  pinning.move_to({cores[1]});
  EXPECT_EQ(own_cpus(), cores[1]);
  pinning.move_to(pinning.binding());
  EXPECT_EQ(own_cpus(), cores[0]);
  binder.bind(before);
}

TEST(Launch, RanksOfAHostThatCannotShareMemoryAreRefusedOnlyThat) {
  const auto world = MpiRanks::world();
  EXPECT_EQ(world->nodes(), 1);
  EXPECT_EQ(MpiRanks::world(1)->nodes(), 2);
  // Rank 1 can open no socket, as if it could not reach the other's.
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const CommOptions shm{.route = "shm"};
  const int lowest_free = dup(STDERR_FILENO);
  close(lowest_free);
  const rlimit none{static_cast<rlim_t>(lowest_free), before.rlim_max};
  EXPECT_NO_THROW(Communicator(MPI_COMM_WORLD, shm));
  if (world->rank() == 1) setrlimit(RLIMIT_NOFILE, &none);
  EXPECT_THROW(Communicator(MPI_COMM_WORLD, shm), Refusal);
  setrlimit(RLIMIT_NOFILE, &before);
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
  EXPECT_EQ(free_memory(root.path()), 4000 * kib);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 300000\nfile 500000\nshmem 100000\n");
  EXPECT_EQ(free_memory(root.path()), 600000);
  root.write("proc/self/cgroup", "3:cpu:/x\n4:memory:/old\n");
  root.write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
  EXPECT_EQ(free_memory(root.path()), 5000);
}

TEST(Memory, TheRanksOfAHostAreAddedUp) {
  const auto world = MpiRanks::world();
  const double free = world->all_gather(free_memory())[0];
  const auto shortages =
      MemoryBudget(*world, *world).shortages(std::array{MemoryNeed{1e6}, MemoryNeed{0.8 * free}});
  EXPECT_THAT(shortages,
              ElementsAre("", AllOf(HasSubstr("of memory for 2 ranks"), HasSubstr("free"))));
}

}  // namespace
}  // namespace moebench::test
