#include "bench/benchmarks.hpp"
#include "measure/device/host_device.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

/// Two hosts with one GPU each, whose NVLink is ten times as fast as their network.
struct TwoHosts : testing::Test {
  /// The least time of the benchmark's first case with that operation.
  double floor_us(const char* benchmark, const OptionValues& options, const std::string& op) {
    const Context context{*hosts, *hosts, pinning, backends, memory, 1, {1e9, 1e9}};
    for (const Experiment& experiment : find_benchmark(benchmark).plan_with(options, context)) {
      const PlannedCase& step = experiment.candidates.at(0).steps.at(0);
      if (step.record.key.op == op) return step.demand.link_us;
    }
    return 0;
  }

  std::unique_ptr<MpiRanks> hosts = MpiRanks::world(1);
  Pinning pinning{*hosts, Bind::none};
  MemoryBudget memory{*hosts, pinning.host()};
  std::unique_ptr<Device> device = make_host_device({});
  GpuLimits limits{.memory_rate = 1e15,
                   .link_rate = 1e10,
                   .pair_rates = {1e10, 1e10},
                   .peer_access = {false, false}};
  Backends backends{{{Communicator(MPI_COMM_WORLD, {.route = "mpi"}), {}, *device, &limits}}};
};

TEST_F(TwoHosts, InOneNvlinkDomainAreHeldAgainstNvlinkAndNotTheirNics) {
  const auto floors = [&](const std::vector<int>& domain_of) {
    limits.domain_of = domain_of;
    return std::array{
        floor_us("coll", {{"--op", "allreduce"}, {"--sizes", "1M"}}, "allreduce"),
        floor_us("p2p", {{"--sizes", "1M"}, {"--patterns", "none"}}, "copy"),
        floor_us("moe",
                 {{"--tokens", "9"}, {"--hidden", "64"}, {"--experts", "8"}, {"--topk", "4"}},
                 "dispatch")};
  };
  const auto apart = floors({0, 1});
  const auto together = floors({0, 0});
  EXPECT_DOUBLE_EQ(apart[0], 1048.576);
  for (std::size_t i = 0; i < apart.size(); ++i) EXPECT_NEAR(apart[i] / together[i], 10, 1e-9) << i;
}

}  // namespace
}  // namespace moebench::test
