#include <unistd.h>

#include "layer.hpp"

namespace moebench::test {
namespace {

using testing::ThrowsMessage;

constexpr MoeShape small{40, 14, 3, Dtype::bf16};

std::vector<std::size_t> even(const Communicator& comm, std::size_t tokens) {
  return std::vector(comm.size(), tokens);
}

struct Way {
  MoeLayout layout = MoeLayout::expert;
  MoeRoute route = MoeRoute::alltoall;

  Moe make(Communicator& comm, const MoeShape& shape, const MoeCapacity& capacity) const {
    return {comm, shape, capacity, layout, route};
  }
  void tell(Batch& batch) const {
    batch.layout = layout;
    batch.gathered = route == MoeRoute::allgather;
  }
};

std::ostream& operator<<(std::ostream& out, const Way& way) {
  return out << (way.layout == MoeLayout::rank ? "rank" : "expert")
             << (way.route == MoeRoute::allgather ? "_gathered" : "");
}

constexpr std::array<Way, 4> ways{{{MoeLayout::expert},
                                   {MoeLayout::rank},
                                   {MoeLayout::expert, MoeRoute::allgather},
                                   {MoeLayout::rank, MoeRoute::allgather}}};

class InLayout : public testing::TestWithParam<Way> {};

void round_trip(Moe& moe, Way way, Batch& batch, int nodes, bool own_outputs = false) {
  way.tell(batch);
  const Dispatched handle = moe.dispatch(batch.tokens(), own_stream());
  moe.combine(handle, batch.run_experts(handle, own_outputs), batch.sums(), own_stream());
  batch.expect_sums(nodes);
}

// It comes first, so that it sees the library's first use.
TEST(Moe, TellsAnObserverAndNobodyElse) {
  struct Log : MoeObserver {
    std::string text;
    void moving(Stream /*stream*/) override { text += '('; }
    void moved(Stream /*stream*/) override { text += ')'; }
  };
  const auto variables = [] {
    std::vector<std::string> all;
    for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
    return all;
  };
  const std::vector<std::string> before = variables();
  testing::internal::CaptureStderr();
  for_each_route([](Communicator& comm, int nodes) {
    for (const Way way : {ways[0], ways[1], ways[3]}) {
      Log log;
      Moe moe = way.make(comm, small, {.tokens = 3});
      moe.observe(&log);
      Batch batch(comm, small, even(comm, 3), 1);
      round_trip(moe, way, batch, nodes);
      EXPECT_EQ(log.text, "()()");
    }
  });
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(variables(), before);
}

TEST_P(InLayout, ChangingCountsAndRoutingsMatchTheSerialReference) {
  constexpr std::array dtypes{Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32, Dtype::fp8};
  Random random(5);
  for_each_route([&](Communicator& comm, int nodes) {
    // The other ways share its kernels, so each type once and the large shape are enough. That
    // shape's reference is slow, and gathering only hands its size on to the collectives.
    const bool gathers = GetParam().route == MoeRoute::allgather;
    const std::size_t first = gathers || GetParam().layout == MoeLayout::rank ? 4 : 0;
    for (std::size_t i = first; i <= (gathers && comm.size() > 2 ? 8 : 10); ++i) {
      const std::size_t experts = 1 + random.below(i < 5 ? 5 : 70);
      const MoeShape shape =
          i == 10 ? MoeShape{2880, 60, 22, Dtype::bf16}
                  : MoeShape{1 + random.below(300), experts,
                             1 + random.below(std::min<std::size_t>(experts, 9)), dtypes.at(i % 5)};
      SCOPED_TRACE(fmt::format("{} x {}, top-{} of {}", name_of(shape.dtype), shape.hidden,
                               shape.topk, shape.experts));
      // The room of the large shape is enough for ipc to merge.
      std::vector<std::size_t> capacities = even(comm, 40);
      for (std::size_t& tokens : capacities) tokens = i == 10 ? tokens : random.below(13);
      Moe moe = GetParam().make(comm, shape, {.tokens = capacities[comm.rank()]});
      for (const bool own_outputs : {false, true}) {
        std::vector<std::size_t> counts = capacities;
        for (std::size_t& count : counts) count = random.below(i == 10 ? 3 : count + 1);
        Batch batch(comm, shape, counts, random.next());
        round_trip(moe, GetParam(), batch, nodes, own_outputs);
      }
    }
  });
}

TEST_P(InLayout, SmallBlockFormatsMatchTheSerialReference) {
  for_each_route([](Communicator& comm, int nodes) {
    // The rank layout is made of the other, so each format once is enough.
    for (const Dtype dtype : {Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
      if ((dtype == Dtype::mxfp4) != (GetParam().layout == MoeLayout::rank)) continue;
      const MoeShape shape{531, 7, 3, dtype, 0.37F};
      Moe moe = GetParam().make(comm, shape, {.tokens = 2});
      Batch batch(comm, shape, even(comm, 2), 1);
      round_trip(moe, GetParam(), batch, nodes);
    }
  });
}

TEST(Moe, ATensorScaleThatIsOutOfRangeOrDiffersIsRefused) {
  Communicator comm(MPI_COMM_WORLD, {.route = "mpi"});
  const auto expect_refused = [&](float tensor_scale, const char* cause) {
    EXPECT_THAT([&] { Moe(comm, {16, 4, 2, Dtype::nvfp4, tensor_scale}, {.tokens = 1}); },
                testing::ThrowsMessage<std::exception>(testing::HasSubstr(cause)));
  };
  for (const float bad : {0.0F, -1.0F, INFINITY, NAN}) expect_refused(bad, "tensor_scale");
  if (comm.size() > 1) expect_refused(comm.rank() == 0 ? 1 : 2, "the ranks differ");
}

TEST_P(InLayout, TheDefaultCapacityHoldsEveryTokenOnOneRank) {
  for_each_route([](Communicator& comm, int nodes) {
    const MoeShape shape{40, 3 * static_cast<std::size_t>(comm.size()), 3, Dtype::fp32};
    Moe moe = GetParam().make(comm, shape, {.tokens = 6});
    Batch batch(comm, shape, even(comm, 6), 1, [](int /*rank*/, std::vector<std::int32_t>& ids) {
      for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<std::int32_t>(i % 3);
    });
    round_trip(moe, GetParam(), batch, nodes);
  });
}

TEST(Moe, AGatewayRelaysMoreRowsThanItHolds) {
  for_each_route([](Communicator& comm, int nodes) {
    // Only rank 1 has experts at work, and room.
    const MoeShape shape{40, static_cast<std::size_t>(comm.size()), 1, Dtype::fp32};
    const int busy = std::min(1, comm.size() - 1);
    Moe moe(comm, shape, {.tokens = 9, .rows = comm.rank() == busy ? 9 * comm.size() : 0});
    Batch batch(comm, shape, even(comm, 9), 1, [&](int /*rank*/, std::vector<std::int32_t>& ids) {
      std::ranges::fill(ids, busy);
    });
    round_trip(moe, {}, batch, nodes);
  });
}

TEST_P(InLayout, OneRanksExcessIsRefusedOnAllAndTheNextDispatchWorks) {
  for_each_route([](Communicator& comm, int nodes) {
    const int last = comm.size() - 1;
    Moe moe = GetParam().make(comm, small,
                              {.tokens = 4, .rows = comm.rank() == last ? 3 : 12 * comm.size()});
    const auto expect_refusal = [&](const Batch& batch, const char* cause) {
      std::optional<Dispatched> handle;
      const auto attempt = [&] {
        handle = moe.dispatch(batch.tokens(), own_stream());
        comm.wait(own_stream());
      };
      std::string message;
      try {
        attempt();
      } catch (const Refusal& refusal) {
        message = refusal.what();
      }
      EXPECT_THAT(message, HasSubstr(fmt::format("rank {} {}", last, cause)));
      if (handle) moe.release(*handle);

      // One selection from rank 0 fits anywhere.
      Batch next(comm, small, even(comm, 4), 2, [](int rank, std::vector<std::int32_t>& ids) {
        std::fill(ids.begin() + (rank == 0 ? 3 : 0), ids.end(), -1);
      });
      round_trip(moe, GetParam(), next, nodes);
    };
    const auto all_to = [&](std::int32_t id, bool last_only) {
      return [=](int rank, std::vector<std::int32_t>& ids) {
        std::ranges::fill(ids, last_only && rank != last ? -1 : id);
      };
    };
    std::vector<std::size_t> counts = even(comm, 4);
    expect_refusal({comm, small, counts, 1, all_to(13, false)}, "would get more rows");
    expect_refusal({comm, small, counts, 1, all_to(14, true)}, "names an expert");
    expect_refusal({comm, small, counts, 1, all_to(-2, true)}, "names an expert");
    ++counts.back();
    expect_refusal({comm, small, counts, 1, all_to(-1, false)}, "has more tokens");
  });
}

TEST_P(InLayout, TwoHandlesInterleave) {
  for_each_route([](Communicator& comm, int nodes) {
    Moe moe = GetParam().make(comm, small, {.tokens = 9, .handles = 2});
    for (std::uint64_t step = 0; step < 2; ++step) {
      Batch one(comm, small, even(comm, 9), 2 * step);
      Batch two(comm, small, even(comm, 5), 2 * step + 1);
      GetParam().tell(one);
      GetParam().tell(two);
      const Dispatched first = moe.start_dispatch(one.tokens(), own_stream());
      const Dispatched second = moe.start_dispatch(two.tokens(), own_stream());
      EXPECT_THAT([&] { moe.dispatch(one.tokens(), own_stream()); },
                  ThrowsMessage<Refusal>(HasSubstr("every handle awaits")));
      EXPECT_THAT([&] { moe.combine(first, first.outputs, one.sums(), own_stream()); },
                  ThrowsMessage<std::invalid_argument>(HasSubstr("finish() it first")));
      moe.progress();
      moe.finish(first, own_stream());
      moe.start_combine(first, one.run_experts(first), one.sums(), own_stream());
      moe.progress();
      moe.finish(second, own_stream());
      // The later one finishes first.
      moe.combine(second, two.run_experts(second), two.sums(), own_stream());
      moe.finish(first, own_stream());
      one.expect_sums(nodes);
      two.expect_sums(nodes);
      EXPECT_THAT([&] { moe.combine(first, first.outputs, one.sums(), own_stream()); },
                  ThrowsMessage<std::invalid_argument>(HasSubstr("already")));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Moe, InLayout, testing::ValuesIn(ways), testing::PrintToStringParamName());

TEST(Moe, HandlesTakenInTurnKeepTheirRowsAfterTheCombine) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    Moe moe(comm, small, {.tokens = 3, .handles = 2, .in_turn = true});
    std::array batches{Batch(comm, small, even(comm, 3), 1), Batch(comm, small, even(comm, 3), 2)};
    std::vector<Dispatched> handles;
    for (const Batch& batch : batches) {
      handles.push_back(moe.dispatch(batch.tokens(), own_stream()));
      moe.combine(handles.back(), handles.back().outputs, batch.sums(), own_stream());
    }
    comm.run({.op = CollOp::barrier}, nullptr, nullptr, own_stream());
    batches[0].run_experts(handles[0]);
    batches[1].run_experts(handles[1]);
  });
}

TEST(Moe, GatheringLeavesTheCallersCollectiveAloneAndRefusesAStartedDispatch) {
  for_each_route([](Communicator& comm, int nodes) {
    const Way way{.route = MoeRoute::allgather};
    Moe moe = way.make(comm, small, {.tokens = 3});
    const Buffer total = uploaded(std::vector{1.0F});
    comm.start({.count = 1}, total.get(), total.get(), own_stream());
    Batch batch(comm, small, even(comm, 3), 1);
    round_trip(moe, way, batch, nodes);
    comm.finish(own_stream());
    EXPECT_EQ(downloaded(reinterpret_cast<float*>(total.get()), 1)[0], comm.size());

    const Batch bad(comm, small, even(comm, 3), 2,
                    [](int /*rank*/, std::vector<std::int32_t>& ids) { ids.back() = 14; });
    const auto attempt = [&] {
      const Dispatched handle = moe.start_dispatch(bad.tokens(), own_stream());
      moe.finish(handle, own_stream());
      moe.release(handle);
      comm.wait(own_stream());
    };
    EXPECT_THROW(attempt(), Refusal);
    Batch none(comm, small, even(comm, 0), 3);
    round_trip(moe, way, none, nodes);
    round_trip(moe, way, batch, nodes);
  });
}

TEST(Moe, ManyTokensAndExpertsAreCountedByRank) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    // More than a GPU's block labels at a time, or counts by itself.
    const MoeShape shape{2, 1100 * static_cast<std::size_t>(comm.size()), 2, Dtype::fp32};
    std::vector<std::size_t> counts = even(comm, 0);
    counts.back() = 140;
    Moe moe(comm, shape, {.tokens = counts[comm.rank()]}, MoeLayout::rank);
    Batch batch(comm, shape, counts, 1, [](int /*rank*/, std::vector<std::int32_t>& ids) {
      for (std::size_t i = 0; i < ids.size(); i += 2)
        ids[i] = static_cast<std::int32_t>(1020 + i % 7);
    });
    batch.layout = MoeLayout::rank;
    batch.run_experts(moe.dispatch(batch.tokens(), own_stream()));
  });
}

TEST(Moe, TwoLibraryObjectsAndTheCallersOwnMessagesDoNotMeet) {
  for_each_route([](Communicator& comm, int nodes) {
    // It would take any message of the library's that came on the caller's communicator.
    int received = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);

    Communicator other(MPI_COMM_WORLD,
                       {.route = comm.info().name, .ranks_per_node = 1, .share_gpu = true});
    const MoeShape wide{130, 9, 2, Dtype::fp8};
    Moe moe(comm, small, {.tokens = 7});
    Moe other_moe(other, wide, {.tokens = 7});
    Batch one(comm, small, even(comm, 7), 1);
    Batch two(other, wide, even(other, 6), 2);
    const Dispatched first = moe.start_dispatch(one.tokens(), own_stream());
    int ranks = 1;
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(ranks, world_size());
    moe.finish(first, own_stream());
    const Dispatched second = other_moe.dispatch(two.tokens(), own_stream());
    comm.run({.op = CollOp::barrier}, nullptr, nullptr, own_stream());
    EXPECT_THAT([&] { moe.release(second); },
                ThrowsMessage<std::invalid_argument>(HasSubstr("another object's")));

    const std::byte* outputs = two.run_experts(second);
    moe.start_combine(first, one.run_experts(first), one.sums(), own_stream());
    const int rank = world_rank();
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % ranks, 2, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(received, (rank + ranks - 1) % ranks);
    moe.finish(first, own_stream());
    other_moe.combine(second, outputs, two.sums(), own_stream());
    one.expect_sums(nodes);
    two.expect_sums(ranks);
  });
}

TEST(Moe, RanksThatDisagreeOnTheShapeOrLayoutAreRefused) {
  if (world_size() == 1) GTEST_SKIP() << "one rank cannot disagree";
  for_each_route([](Communicator& comm, int /*nodes*/) {
    MoeShape shape = small;
    shape.hidden += comm.rank();
    EXPECT_THAT([&] { Moe(comm, shape, {.tokens = 1}); },
                ThrowsMessage<Refusal>(HasSubstr("shape")));
    const MoeLayout layout = comm.rank() == 0 ? MoeLayout::rank : MoeLayout::expert;
    EXPECT_THAT([&] { Moe(comm, small, {.tokens = 1}, layout); },
                ThrowsMessage<Refusal>(HasSubstr("layout")));
    const Way way{.route = comm.rank() == 0 ? MoeRoute::allgather : MoeRoute::alltoall};
    EXPECT_THAT([&] { way.make(comm, small, {.tokens = 1}); },
                ThrowsMessage<Refusal>(HasSubstr("route")));
  });
}

}  // namespace
}  // namespace moebench::test
