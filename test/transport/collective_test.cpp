#include "layouts.hpp"
#include "reference.hpp"
#include "transport/mpi_collective.hpp"

namespace moebench::test {
namespace {

Bytes run(CollectiveRunner& runner, const Bytes& input) {
  std::copy(input.begin(), input.end(), runner.input(1).begin());
  runner.run(1, HostBackends::device->main_queue());
  return {runner.output(1).begin(), runner.output(1).end()};
}

using Make = std::function<std::unique_ptr<CollectiveRunner>(const Collective&)>;

/// Every operation, in and out of place, small and large, with the rest drawn at random.
void expect_definitions(MpiRanks& comm, const Make& make, Random& random) {
  for (const CollOp op : values_in(coll_op_names)) {
    for (const int variant : {0, 1, 2, 3}) {
      Collective call = random_call(random, comm.size(), 400);
      call.op = op;
      call.in_place = variant % 2 == 0;
      call.size_bytes =
          call.fitting_size(variant < 2 ? 56 + random.below(200) : 5000 + random.below(15000));
      const std::uint64_t seed = random.next();
      EXPECT_TRUE(run(*make(call), input_of(call, comm.rank(), seed)) ==
                  output_of(call, comm.rank(), seed))
          << describe(call);
    }
  }
}

TEST(Collectives, MatchTheirDefinitionsOnEveryLayout) {
  Random random(3);
  for_each_layout([&](MpiRanks& comm) {
    for (const auto& backend : HostBackends::backends.present) {
      SCOPED_TRACE(backend->name());
      expect_definitions(
          comm, [&](const Collective& call) { return backend->make_collective(comm, call, 2); },
          random);
    }
  });
}

TEST(Collectives, MpiWorksPastItsCountLimit) {
  Random random(4);
  const auto world = MpiRanks::world();
  expect_definitions(
      *world, [&](const Collective& call) { return make_mpi_collective(*world, call, 2, 301); },
      random);
}

TEST(Collectives, LanesLongerThanOnePiece) {
  const auto world = MpiRanks::world(1);
  if (world->size() != 2) GTEST_SKIP() << "large buffers are tried at 2 ranks only";
  for (const CollOp op : {CollOp::allreduce, CollOp::allgather, CollOp::reduce_scatter}) {
    const Collective call{.op = op, .dtype = Dtype::fp64, .ranks = 2, .size_bytes = 5'000'000};
    const auto runner = HostBackends::backends.present[1]->make_collective(*world, call, 2);
    EXPECT_TRUE(run(*runner, input_of(call, world->rank(), 1)) == output_of(call, world->rank(), 1))
        << describe(call);
  }
}

TEST(Collectives, AllRanksGetTheSameBitsFromSumsThatRound) {
  for_each_layout([](MpiRanks& comm) {
    for (const Dtype dtype : {Dtype::fp32, Dtype::bf16}) {
      for (const std::size_t count : {9, 200, 9000}) {
        const Collective call{
            .dtype = dtype, .ranks = comm.size(), .size_bytes = count * size_of(dtype)};
        const auto runner = HostBackends::backends.present[1]->make_collective(comm, call, 2);
        const Bytes sum = run(*runner, random_values(dtype, count, comm.rank()));
        for (const Bytes& other : comm.exchange(std::vector(comm.size(), sum)))
          EXPECT_TRUE(other == sum) << describe(call);
      }
    }
  });
}

TEST(Collectives, Stress) {
  const auto world = MpiRanks::world();
  SharedWindow window(*world, stress_segment_bytes,
                      NodeCollectives::payload_capacity(world->size()), {.yield = true});
  EXPECT_EQ(stress(window.mailboxes(), window.segments(), 1000), "");
}

TEST(Collectives, SizesAndBusFactorsAreThoseOfNcclTests) {
  const auto at_8_ranks = [](CollOp op) { return Collective{.op = op, .ranks = 8}; };
  EXPECT_EQ(at_8_ranks(CollOp::allreduce).fitting_size(1003), 1000U);
  EXPECT_EQ(at_8_ranks(CollOp::allgather).fitting_size(1000), 8U * 112);
  EXPECT_EQ(at_8_ranks(CollOp::alltoall).fitting_size(64), 64U);
  EXPECT_EQ(at_8_ranks(CollOp::scatter).fitting_size(16), 0U);
  EXPECT_EQ(at_8_ranks(CollOp::allreduce).bus_factor(), 1.75);
  EXPECT_EQ(at_8_ranks(CollOp::reduce_scatter).bus_factor(), 0.875);
  EXPECT_EQ(at_8_ranks(CollOp::broadcast).bus_factor(), 1);
  const Collective uneven{.op = CollOp::alltoallv, .ranks = 3, .size_bytes = 960};
  EXPECT_EQ(uneven.block(0, 0).bytes, 160U);
  EXPECT_EQ(uneven.block(1, 1).bytes, 480U);
  EXPECT_EQ(uneven.block(1, 2).offset, 800U);
}

TEST(SharedWindow, LargeSegmentsOfAnySizeAreSeenByEveryRank) {
  const auto world = MpiRanks::world();
  const auto bytes_of = [](int rank) {
    return (std::size_t{5} << 20U) + std::size_t{70001} * rank;
  };
  SharedWindow window(*world, bytes_of(world->rank()), 0, {.yield = true});
  std::fill_n(window.mine(), bytes_of(world->rank()), static_cast<std::byte>(world->rank() + 1));
  window.mailboxes().barrier();
  for (int peer = 0; peer < world->size(); ++peer) {
    EXPECT_EQ(
        std::memcmp(window.segments()[peer],
                    Bytes(bytes_of(peer), static_cast<std::byte>(peer + 1)).data(), bytes_of(peer)),
        0);
  }
}

}  // namespace
}  // namespace moebench::test
