#include "reference.hpp"
#include "routes.hpp"

namespace moebench::test {
namespace {

enum class Memory { library, own, mixed };

/// Makes the call in the library's memory, in the caller's own, or in each on every other rank.
Bytes run(Communicator& comm, const CollLayout& layout, const Bytes& input, Memory memory,
          bool split = false) {
  const Buffer visible = comm.allocate(layout.slot_bytes());
  const Buffer own = own_memory(layout.slot_bytes());
  const bool uses_own = memory == Memory::own || (memory == Memory::mixed && comm.rank() % 2 == 0);
  std::byte* slot = uses_own ? own.get() : visible.get();
  std::byte* in = slot + layout.input(comm.rank()).offset;
  std::byte* out = slot + layout.output(comm.rank()).offset;
  transfer(in, input.data(), input.size());
  const std::vector<std::size_t> counts = layout.counts(comm.rank());
  Collective call = layout.call();
  call.send_counts = call.receive_counts = counts;
  if (split) {
    comm.start(call, in, out, own_stream());
    comm.finish(own_stream());
  } else {
    comm.run(call, in, out, own_stream());
  }
  comm.wait(own_stream());
  return downloaded(out, layout.output(comm.rank()).bytes);
}

// Every operation, in and out of place, small and large, with the rest drawn at random.
TEST(Collectives, MatchTheirDefinitionsInAnyMemory) {
  Random random(3);
  for_each_route([&](Communicator& comm, int /*nodes*/) {
    for (const CollOp op : values_in(coll_op_names)) {
      for (int variant = 0; variant < 8; ++variant) {
        CollLayout layout = random_call(random, comm.size(), 400);
        layout.op = op;
        layout.in_place = variant % 2 == 0;
        layout.size_bytes =
            layout.fitting_size(variant < 2 ? 56 + random.below(200) : 5000 + random.below(15000));
        const auto memory = static_cast<Memory>(variant < 2 ? random.below(3) : variant / 2 - 1);
        const bool split = random.below(2) == 0;
        const std::uint64_t seed = random.next();
        EXPECT_TRUE(run(comm, layout, input_of(layout, comm.rank(), seed), memory, split) ==
                    output_of(layout, comm.rank(), seed))
            << describe(layout) << ", memory " << static_cast<int>(memory) << ", split " << split;
      }
    }
  });
}

TEST(Collectives, SumsOfRealValuesAreCloseToFp64) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    for (const Dtype dtype : {Dtype::fp32, Dtype::bf16}) {
      for (const std::size_t count : {9, 200, 9000}) {
        const CollLayout layout{
            .dtype = dtype, .ranks = comm.size(), .size_bytes = count * size_of(dtype)};
        const Bytes sum = run(comm, layout, random_values(dtype, count, comm.rank()), Memory::own);
        std::vector<double> exact(count), magnitude(count);
        for (int rank = 0; rank < comm.size(); ++rank) {
          const Bytes values = random_values(dtype, count, rank);
          for (std::size_t i = 0; i < count; ++i) {
            exact[i] += load_element(dtype, values.data(), i);
            magnitude[i] += std::abs(load_element(dtype, values.data(), i));
          }
        }
        // At worst the sum is rounded after every rank's term.
        std::size_t far = 0;
        for (std::size_t i = 0; i < count; ++i) {
          far += !(std::abs(load_element(dtype, sum.data(), i) - exact[i]) <=
                   comm.size() * rounding_error(dtype, magnitude[i]));
        }
        EXPECT_EQ(far, 0) << describe(layout);

        Bytes first = sum;
        MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
        EXPECT_TRUE(first == sum || !comm.info().peer_memory) << "the ranks' bits differ";
      }
    }
  });
}

// On real GPUs this shows that every all-reduce kernel which the hardware has passed its check.
TEST(Collectives, NoAllReduceIsGivenUpAtStartUp) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    const Buffer data = comm.allocate(64);
    comm.prepare({.count = 16}, data.get(), data.get());
    EXPECT_THAT(comm.choices(),
                testing::Not(testing::Contains(testing::Key(HasSubstr("fallback.allreduce")))));
  });
}

TEST(Collectives, AnAlltoallvTakesAnyCounts) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    for (const std::size_t scale : {1, 700}) {
      // Rank 0 sends nothing, and no two ranks send each other as much as they get.
      const auto count = [&](int from, int to) { return scale * from * ((from + 2 * to) % 4); };
      std::vector<std::size_t> sent, received;
      std::vector<std::int32_t> input, expected;
      for (int peer = 0; peer < comm.size(); ++peer) {
        sent.push_back(count(comm.rank(), peer));
        received.push_back(count(peer, comm.rank()));
        input.insert(input.end(), sent.back(), 100 * comm.rank() + peer);
        expected.insert(expected.end(), received.back(), 100 * peer + comm.rank());
      }
      const Buffer in = uploaded(input);
      const Buffer out = uploaded(std::vector<std::int32_t>(expected.size()));
      comm.run({.op = CollOp::alltoallv,
                .count = 3 * scale * comm.size() * comm.size(),
                .dtype = Dtype::int32,
                .send_counts = sent,
                .receive_counts = received},
               in.get(), out.get(), own_stream());
      EXPECT_EQ(downloaded(reinterpret_cast<std::int32_t*>(out.get()), expected.size()), expected);
    }
  });
}

TEST(Collectives, TheNextOneFinishesTheLast) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    const Collective sum{.count = 3000};
    const Buffer first = uploaded(std::vector<float>(sum.count, 1));
    const Buffer second = uploaded(std::vector<float>(sum.count, 0));
    comm.start(sum, first.get(), first.get(), own_stream());
    comm.start(sum, first.get(), second.get(), own_stream());
    comm.finish(own_stream());
    EXPECT_THAT(downloaded(reinterpret_cast<float*>(second.get()), sum.count),
                testing::Each(comm.size() * comm.size()));
  });
}

TEST(Collectives, WrongArgumentsNameTheirCause) {
  for_each_route([](Communicator& comm, int /*nodes*/) {
    const Buffer memory = own_memory(64);
    std::byte* data = memory.get();
    const auto expect = [&](const Collective& call, void* output, const char* cause) {
      EXPECT_THAT([&] { comm.run(call, data, output); },
                  testing::ThrowsMessage<std::invalid_argument>(HasSubstr(cause)));
    };
    expect({.count = 4}, data + 4, "overlap");
    expect({.count = 4}, nullptr, "null");
    expect({.op = CollOp::broadcast, .count = 4, .root = comm.size()}, data, "root");
    expect({.count = 4, .dtype = Dtype::int32, .redop = Redop::avg}, data, "average");
    expect({.count = 4, .dtype = Dtype::fp8}, data, "fp8");
    expect({.op = CollOp::broadcast, .count = 4, .dtype = Dtype::nvfp4}, data, "dispatch only");
    expect({.op = CollOp::alltoallv, .count = 4}, data, "counts for every rank");
  });
  EXPECT_THAT([] { Communicator(MPI_COMM_WORLD, {.route = "fast"}); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("choose from mpi, shm")));
}

}  // namespace
}  // namespace moebench::test
