#include "base/cuda/inventory.hpp"
#include "routes.hpp"
#include "sim/cuda/runtime.hpp"

// NVLink domains, on simulated GPUs.
namespace moebench::test {
namespace {

std::vector<int> domains_of(const std::vector<int>& fabrics, int ranks_per_node) {
  sim::become({.domain = fabrics.at(world_rank())});
  const auto world = MpiRanks::world(ranks_per_node);
  return take_inventory(*world, *MpiRanks::world(), search_gpus(*world).visible, world_rank())
      .domain_of;
}

TEST(Domains, FollowTheFabricAndElseTheNode) {
  using testing::ElementsAre;
  EXPECT_THAT(domains_of({0, 0, 0}, 0), ElementsAre(0, 0, 0));
  EXPECT_THAT(domains_of({0, 0, 0}, 2), ElementsAre(0, 0, 2));
  EXPECT_THAT(domains_of({5, 5, 5}, 1), ElementsAre(0, 0, 0));
  EXPECT_THAT(domains_of({5, 6, 5}, 0), ElementsAre(0, 1, 0));
  EXPECT_THAT(domains_of({5, 0, 0}, 0), ElementsAre(0, 1, 1));
}

}  // namespace
}  // namespace moebench::test
