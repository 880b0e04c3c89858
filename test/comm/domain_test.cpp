#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "base/cuda/inventory.hpp"
#include "comm/cuda/device.hpp"
#include "layer.hpp"
#include "sim/cuda/runtime.hpp"

// NVLink domains, multicast, and the choice among all-reduces, on three simulated GPUs.
namespace {

/// This rank's pretended host, and the gathers that MPI has seen.
int pretended_host = 0;
int gathers_seen = 0;

}  // namespace

int uname(utsname* name) noexcept {
  const auto result = static_cast<int>(syscall(SYS_uname, name));
  if (pretended_host != 0)
    std::snprintf(name->nodename, sizeof name->nodename, "%d", pretended_host);
  return result;
}

int MPI_Allgather(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  ++gathers_seen;
  return PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm);
}

namespace moebench::test {
namespace {

using comm::AllReduce;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Key;
using testing::Pair;

const CommOptions ipc{.route = "ipc", .timeout_seconds = 20, .cores_shared = true};

void pretend(sim::Machine machine, const std::vector<int>& hosts = {0, 0, 0}) {
  pretended_host = hosts.at(world_rank());
  machine.host = std::to_string(pretended_host);
  sim::become(machine);
  check_cuda(cudaSetDevice(world_rank()), "cudaSetDevice");
}

/// Only the second rank's driver refuses.
std::string on_one_rank(const char* call) { return world_rank() == 1 ? call : ""; }

std::vector<std::string> fallbacks_of(const Communicator& comm) {
  std::vector<std::string> fallbacks;
  for (const auto& [key, reason] : comm.choices()) {
    if (key.starts_with("fallback.")) fallbacks.push_back(fmt::format("{}: {}", key, reason));
  }
  return fallbacks;
}

/// What `sum` leaves of `count` values that are each rank's number plus one.
std::vector<float> summed(std::byte* data, std::size_t count, const std::function<void()>& sum) {
  std::vector<float> values(count, static_cast<float>(world_rank() + 1));
  transfer(data, values.data(), count * sizeof(float));
  sum();
  return downloaded(reinterpret_cast<float*>(data), count);
}

void expect_right_sums(Communicator& comm) {
  for (const std::size_t count : {5, 20'000}) {
    const Buffer data = comm.allocate(count * sizeof(float));
    EXPECT_THAT(summed(data.get(), count,
                       [&] { comm.run({.count = count}, data.get(), data.get(), own_stream()); }),
                Each(6));
  }
}

std::vector<int> domains_of(const std::vector<int>& fabrics, int ranks_per_node) {
  pretend({.domain = fabrics.at(world_rank())});
  const auto world = MpiRanks::world(ranks_per_node);
  return take_inventory(*world, *MpiRanks::world(), search_gpus(*world).visible, world_rank())
      .domain_of;
}

TEST(Domains, FollowTheFabricAndElseTheNode) {
  EXPECT_THAT(domains_of({0, 0, 0}, 0), ElementsAre(0, 0, 0));
  EXPECT_THAT(domains_of({0, 0, 0}, 2), ElementsAre(0, 0, 2));
  EXPECT_THAT(domains_of({5, 5, 5}, 1), ElementsAre(0, 0, 0));
  EXPECT_THAT(domains_of({5, 6, 5}, 0), ElementsAre(0, 1, 0));
  EXPECT_THAT(domains_of({5, 0, 0}, 0), ElementsAre(0, 1, 1));
}

TEST(Domains, HostsOfOneAreANodeAndNeedNoNccl) {
  pretend({.failing_call = "ncclAllReduce", .domain = 1, .multicast = true}, {0, 1, 0});
  Communicator comm(MPI_COMM_WORLD, ipc);
  expect_right_sums(comm);
  EXPECT_THAT(comm.choices(), Contains(Pair("node", HasSubstr("3 ranks"))));
  EXPECT_THAT(fallbacks_of(comm), ElementsAre());
}

TEST(Domains, TokensCrossHostsInFabricMemory) {
  pretend({.failing_call = "ncclSend", .domain = 1}, {0, 1, 0});
  Communicator comm(MPI_COMM_WORLD, ipc);
  constexpr MoeShape shape{164, 14, 3, Dtype::fp8};
  Moe moe(comm, shape, {.tokens = 5});
  Batch batch(comm, shape, {5, 2, 4}, 1);
  const Dispatched got = moe.dispatch(batch.tokens(), own_stream());
  moe.combine(got, batch.run_experts(got), batch.sums(), own_stream());
  batch.expect_sums(comm.size());
  EXPECT_THAT(fallbacks_of(comm), ElementsAre());
}

TEST(Domains, AHostOutsideIsANodeOfItsOwn) {
  pretend({.domain = world_rank() < 2 ? 1 : 0}, {0, 1, 2});
  Communicator comm(MPI_COMM_WORLD, ipc);
  expect_right_sums(comm);
  EXPECT_THAT(comm.choices(), Contains(Pair("node", HasSubstr("2 ranks"))));
}

TEST(Domains, RanksPerNodeKeepsHostsApart) {
  pretend({.domain = 1}, {0, 0, 1});
  Communicator comm(MPI_COMM_WORLD, {.route = "ipc", .ranks_per_node = 2, .cores_shared = true});
  expect_right_sums(comm);
  EXPECT_THAT(comm.choices(), ElementsAre());
}

TEST(Domains, FallBackToNcclWhereFabricHandlesFail) {
  for (const char* call : {"cuMemCreate", "cuMemExportToShareableHandle",
                           "cuMemImportFromShareableHandle", "cuMemSetAccess"}) {
    pretend({.failing_call = on_one_rank(call), .domain = 1}, {0, 0, 1});
    Communicator comm(MPI_COMM_WORLD, ipc);
    expect_right_sums(comm);
    EXPECT_THAT(
        fallbacks_of(comm),
        ElementsAre(testing::ContainsRegex(fmt::format("nvlink_domain.*{}.*rank 1.*IMEX", call))));
  }
}

TEST(AllReduces, AreMeasuredOnceForASetOfRanksAndAlikeOnAll) {
  pretend({.multicast = true});
  Communicator comm(MPI_COMM_WORLD, ipc);
  expect_right_sums(comm);
  EXPECT_THAT(comm.choices(), ElementsAre(Key("allreduce.3_ranks")));
  const std::string plan = comm.choices()["allreduce.3_ranks"];
  EXPECT_EQ(MpiRanks::world()->broadcast(plan, 0), plan);
  pretend({.failing_call = "cudaEventElapsedTime", .multicast = true});
  Communicator again = comm.subset(MPI_COMM_WORLD);
  expect_right_sums(again);
}

TEST(AllReduces, ThatFailTheirCheckAreGivenUp) {
  const auto expect = [](const sim::Machine& machine, const char* fallback) {
    pretend(machine);
    Communicator comm(MPI_COMM_WORLD, {.route = "ipc", .timeout_seconds = 2, .cores_shared = true});
    expect_right_sums(comm);
    EXPECT_THAT(fallbacks_of(comm), ElementsAre(testing::ContainsRegex(fallback)));
  };
  expect({.dropped_call = on_one_rank("st.relaxed")}, "allreduce.flagged.*timed out");
  expect({.dropped_call = on_one_rank("multimem.st"), .multicast = true},
         "allreduce.in_switch.*wrong");
  for (const char* call : {"cuMemCreate", "cuMulticastAddDevice", "cuMulticastBindMem"})
    expect({.failing_call = on_one_rank(call), .multicast = true}, call);
}

/// A route whose measurements say that `kernel` is the fastest.
std::shared_ptr<Route> route_that_prefers(AllReduce kernel) {
  const RouteType& type = find_route("ipc");
  auto route = type.make({type, ipc, MpiRanks::world()});
  comm::AllReducePlan::Row row{4096, {2, 2, 2, 2}};
  row.seconds.at(static_cast<int>(kernel)) = 1;
  comm::CudaDevice::of(*route).all_reduce_plans[{0, 1, 2}].rows = {row};
  return route;
}

std::vector<float> summed_by(Route& route, std::byte* data, std::size_t count) {
  return summed(data, count, [&] {
    route.call.assign({.count = count}, data, data, route.info());
    route.start(own_stream(), false);
  });
}

TEST(AllReduces, WithFlagsNeedNoWordBetweenTheHosts) {
  pretend({});
  const auto route = route_that_prefers(AllReduce::flagged);
  const Buffer data = own_memory(8000);
  EXPECT_THAT(summed_by(*route, data.get(), 1024), Each(6));
  const int before = gathers_seen;
  EXPECT_THAT(summed_by(*route, data.get(), 7), Each(6));
  EXPECT_EQ(gathers_seen, before);
  EXPECT_THAT(summed_by(*route, data.get(), 1025), Each(6));
  EXPECT_GT(gathers_seen, before);
}

TEST(AllReduces, UseTheSwitchOnlyWhereOperandsLieAlike) {
  for (const bool broken : {false, true}) {
    pretend({.dropped_call = broken ? "multimem.st" : "", .multicast = true});
    const auto route = route_that_prefers(AllReduce::in_switch);
    const Buffer visible = route->allocate(50'000);
    const Buffer own = own_memory(50'000);
    for (std::byte* data : {visible.get(), own.get()})
      EXPECT_THAT(summed_by(*route, data, 10'000), Each(broken ? world_rank() + 1 : 6));
    EXPECT_THAT(summed_by(*route, visible.get(), 10'001), Each(6));
    EXPECT_THAT(summed_by(*route, visible.get() + 4, 10'000), Each(6));
    EXPECT_THAT(summed_by(*route, visible.get() + 16L * world_rank(), 10'000), Each(6));
  }
}

TEST(AllReduces, APlanTakesTheFastestKernelThatCanDoTheCall) {
  const comm::AllReducePlan plan{
      {{1024, {1, 2, 3, 4}}, {2048, {INFINITY, 1, 3, 4}}, {4096, {INFINITY, 1, 3, 2}}}};
  EXPECT_EQ(plan.choose(8, true, true), AllReduce::flagged);
  EXPECT_EQ(plan.choose(1025, false, true), AllReduce::one_shot);
  EXPECT_EQ(plan.choose(1025, true, true), AllReduce::two_shot);
  EXPECT_EQ(plan.choose(4097, false, true), AllReduce::in_switch);
  EXPECT_EQ(plan.choose(4097, false, false), AllReduce::two_shot);
  EXPECT_FALSE(plan.uses_switch(2048));
  EXPECT_TRUE(plan.uses_switch(2049));
  EXPECT_EQ(plan.describe(), "flagged to 1 KiB, one_shot to 4 KiB, then in_switch");
}

}  // namespace
}  // namespace moebench::test
