#include <cstring>

#include "bench/coll/data.hpp"
#include "bench/moe/trial.hpp"
#include "measure/device/host_device.hpp"
#include "support/fixtures.hpp"

// The shared-memory route makes no MPI call that a wrapper could corrupt, so its checks are shown
// to have teeth here, by spoiling its buffers.
namespace moebench::test {
namespace {

struct Shm : testing::Test {
  std::unique_ptr<MpiRanks> world = MpiRanks::world();
  std::unique_ptr<Device> device = make_host_device({});
  Backend backend{Communicator(MPI_COMM_WORLD), {}, *device};
  Timer timer{device->main_queue()};
};

struct ShmMoe : Shm {
  void SetUp() override { make(MoeLayout::expert); }
  void make(MoeLayout layout) {
    const auto options = workload_options();
    Arguments arguments(options);
    arguments.add("--tokens", "9").add("--hidden", "64").add("--experts", "8").add("--topk", "4");
    const Workload workload = make_workloads(arguments, world->node_of(), 1).at(0);
    trial = make_moe_trial(*world, backend, {workload, layout}, {.tokens = 9}, 1);
  }

  /// The faults of both legs, with `spoil` done to the results of one. All ranks do the same.
  std::string sample(Turn turn, std::size_t leg, const std::function<void()>& spoil) {
    std::string faults;
    for (turn.step = 0; turn.step < 2; ++turn.step) {
      trial->prepare(turn);
      trial->run(turn, timer);
      if (turn.step == leg) spoil();
      faults += trial->check(turn).value_or("fine") + ";";
    }
    return faults;
  }

  /// Of a leg's results: the rows, their origins and the experts' counts, then any ids and weights;
  /// or else the sums.
  template <class T = std::byte>
  T* result(std::size_t leg, std::size_t index = 0) {
    return reinterpret_cast<T*>(const_cast<std::byte*>(trial->outputs({leg}).at(index).data()));
  }

  std::unique_ptr<Trial> trial;
};

TEST_F(ShmMoe, EveryKindOfWrongResultIsNamedOnItsOwnLeg) {
  EXPECT_EQ(sample({}, 0, [] {}), "fine;fine;");
  EXPECT_THAT(sample({}, 0, [&] { result(0)[128 + 10] ^= std::byte{1}; }),
              testing::MatchesRegex("element 5 of row 1 .*;fine;"));
  EXPECT_THAT(sample({}, 0, [&] { std::swap_ranges(result(0), result(0) + 128, result(0) + 128); }),
              HasSubstr("of row 0"));
  EXPECT_THAT(sample({}, 0, [&] { ++result<RowOrigin>(0, 1)[2].selection; }),
              HasSubstr("the origin of row 2"));
  EXPECT_THAT(sample({}, 0, [&] { ++result<std::int32_t>(0, 2)[1]; }),
              HasSubstr("the row count of expert"));
  EXPECT_THAT(sample({}, 1, [&] { result(1)[9 * 128 - 2] ^= std::byte{1}; }),
              HasSubstr("fine;element 63 of the sum of token 8"));
  // Two tokens' sums in each other's place.
  EXPECT_THAT(sample({}, 1, [&] { std::swap_ranges(result(1), result(1) + 128, result(1) + 128); }),
              HasSubstr("the sum of token 0"));
}

TEST_F(ShmMoe, SoIsEveryKindInTheRankLayout) {
  make(MoeLayout::rank);
  EXPECT_EQ(sample({}, 0, [] {}), "fine;fine;");
  EXPECT_THAT(sample({}, 0, [&] { result(0)[128 + 10] ^= std::byte{1}; }),
              testing::MatchesRegex("element 5 of row 1 .*;fine;"));
  for (const auto& [index, fault] : {std::pair{1, "the origin of row 1"},
                                     {2, "the row count of expert"},
                                     {3, "the id in slot 2 of row 0"},
                                     {4, "the weight in slot 2 of row 0"}}) {
    EXPECT_THAT(sample({}, 0, [&, at = index] { result<std::int32_t>(0, at)[2] ^= 1; }),
                AllOf(HasSubstr(fault), testing::EndsWith(";fine;")));
  }
  EXPECT_THAT(sample({}, 1, [&] { result(1)[9 * 128 - 2] ^= std::byte{1}; }),
              HasSubstr("fine;element 63 of the sum of token 8"));
}

TEST_F(ShmMoe, AnOperationThatDidNothingFailsWithFreshOrKeptInputs) {
  for (const bool refill : {true, false}) {
    EXPECT_EQ(sample({}, 0, [] {}), "fine;fine;");
    world->barrier();
    for (const std::size_t step : {0, 1}) {
      const Turn idle{step, 1, refill ? 8U : 0U, refill};
      trial->prepare(idle);
      EXPECT_TRUE(trial->check(idle)) << "step " << step;
    }
    world->barrier();
  }
}

TEST_F(Shm, EveryCollectivesCheckFindsAFlippedBitAndAStaleResult) {
  for (const CollOp op : values_in(coll_op_names)) {
    for (const bool in_place : {false, true}) {
      if (op == CollOp::barrier) continue;
      const CollLayout call{op, Dtype::bf16, Redop::sum, 1, in_place, 2, 40000};
      SCOPED_TRACE(name_in(coll_op_names, op));
      CollBuffers buffers(backend, *world, call, 1);
      const CollectiveData data(*world, *device, call, 1);
      // In place, the root of a broadcast or scatter already holds its result.
      const bool receives =
          !buffers.output(0).empty() && !(in_place && from_root(op) && world->rank() == 1);
      for (const Turn next : {Turn{.variant = 1}, Turn{.refill = false}}) {
        data.prepare(buffers, {});
        buffers.run(0, nullptr);
        EXPECT_EQ(data.check(buffers, {}), Fault());
        if (receives) {
          buffers.output(0).back() ^= std::byte{1};
          EXPECT_TRUE(data.check(buffers, {}));
          buffers.output(0).back() ^= std::byte{1};
        }
        data.prepare(buffers, next);
        EXPECT_EQ(data.check(buffers, next).has_value(), receives);
      }
    }
  }
}

}  // namespace
}  // namespace moebench::test
