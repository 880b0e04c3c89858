#pragma once

#include <functional>

#include "device/host_device.hpp"
#include "support/fixtures.hpp"
#include "transport/backend.hpp"

namespace moebench::test {

/// Both host back ends. Kokkos starts only once in a process, so all tests share them.
struct HostBackends : testing::Environment {
  static inline std::unique_ptr<Device> device;
  static inline Backends backends;
  /// A small cache makes the larger test cases stream.
  static HostTraits traits() { return {{.yield = true}, 65536}; }

  void SetUp() override {
    device = make_host_device({});
    backends = make_backends({"mpi", "shm"}, *device, traits());
  }
  void TearDown() override { backends = {}; }
};

inline const auto* const host_backends = testing::AddGlobalTestEnvironment(new HostBackends);

/// One node; nodes of 1, 2 and 3 ranks, the last one uneven; and nodes whose ranks are not
/// adjacent.
inline void for_each_layout(const std::function<void(MpiRanks&)>& test) {
  const auto world = MpiRanks::world();
  for (int ranks_per_node = 0; ranks_per_node < std::min(world->size(), 4); ++ranks_per_node) {
    SCOPED_TRACE(fmt::format("{} ranks a node", ranks_per_node));
    test(*MpiRanks::world(ranks_per_node));
  }
  if (world->size() < 3) return;
  SCOPED_TRACE("interleaved nodes");
  const int half = (world->size() + 1) / 2;
  test(*MpiRanks::world(half)->split(0, world->rank() % half));
}

}  // namespace moebench::test
