#include "comm/mpi/collectives.hpp"
#include "comm/shm/shared_window.hpp"
#include "comm/shm/tuning.hpp"
#include "reference.hpp"
#include "support/fixtures.hpp"

// What only buffers of gigabytes, or of megabytes on several nodes, would reach from outside.
namespace moebench::test {
namespace {

TEST(MpiCollectives, WorkPastTheirCountLimit) {
  const auto world = MpiRanks::world();
  const auto host = comm::make_host_device();
  MpiCollectives collectives(world->handle(), *host, false, 301);
  Random random(4);
  Call call;
  call.rank = world->rank();
  call.ranks = world->size();
  for (const CollOp op : values_in(coll_op_names)) {
    for (int variant = 0; variant < 4; ++variant) {
      CollLayout layout = random_call(random, call.ranks, 400);
      layout.op = op;
      layout.in_place = variant % 2 == 0;
      layout.size_bytes = layout.fitting_size(5000 + random.below(15000));
      Bytes slot(layout.slot_bytes());
      std::byte* in = slot.data() + layout.input(call.rank).offset;
      std::byte* out = slot.data() + layout.output(call.rank).offset;
      std::ranges::copy(input_of(layout, call.rank, variant), in);
      const std::vector<std::size_t> counts = layout.counts(call.rank);
      Collective asked = layout.call();
      asked.send_counts = asked.receive_counts = counts;
      call.assign(asked, in, out, {});
      collectives.start(call, nullptr, variant >= 2);
      collectives.finish(call, nullptr);
      EXPECT_TRUE(std::ranges::equal(call.out, output_of(layout, call.rank, variant)))
          << describe(layout);
    }
  }
}

TEST(CrossNodeCollectives, LanesLongerThanOnePiece) {
  for (const bool fixed : {false, true}) {
    CommOptions options{.ranks_per_node = 1};
    if (fixed) options.choices["piece"] = "100001";
    Communicator comm(MPI_COMM_WORLD, options);
    EXPECT_EQ(comm.choices()["piece"] == "100001", fixed);
    EXPECT_THAT(comm.choices()["piece"], testing::AnyOf("4194304", "1048576", "262144", "100001"));
    for (const CollOp op : {CollOp::allreduce, CollOp::allgather, CollOp::reduce_scatter}) {
      CollLayout layout{.op = op, .dtype = Dtype::fp64, .ranks = comm.size()};
      layout.size_bytes = layout.fitting_size(5'000'000);
      const Bytes input = input_of(layout, comm.rank(), 1);
      Bytes output(layout.output(comm.rank()).bytes);
      comm.run(layout.call(), input.data(), output.data());
      EXPECT_TRUE(output == output_of(layout, comm.rank(), 1)) << describe(layout);
    }
  }
}

TEST(Tuner, TakesAPieceThatClearlyWinsIfThereIsTimeToCompare) {
  const auto world = MpiRanks::world();
  const CommOptions options{.cores_shared = false};
  const auto host = comm::make_host_device();
  const auto fastest = [&](std::array<double, 3> seconds) {
    constexpr std::array<std::size_t, 3> sizes{0, 1, 2};
    return Tuner(*world, options, *host).fastest_piece(sizes, [&](std::size_t size) {
      // The slowest rank counts.
      return world->rank() == 1 ? seconds[size] : 0;
    });
  };
  EXPECT_EQ(fastest({1e-3, 0.8e-3, 0.5e-3}), 2U);
  EXPECT_EQ(fastest({1e-3, 0.95e-3, 2e-3}), 0U);
  EXPECT_EQ(fastest({1, 0.8, 0.5}), 0U);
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
    const Bytes expected(bytes_of(peer), static_cast<std::byte>(peer + 1));
    EXPECT_EQ(std::memcmp(window.segments()[peer], expected.data(), expected.size()), 0);
  }
}

}  // namespace
}  // namespace moebench::test
