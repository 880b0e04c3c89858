#include "reference.hpp"
#include "routes.hpp"

namespace moebench::test {
namespace {

using Choices = std::map<std::string, std::string>;

TEST(Choices, AreMeasuredAlikeOnAllRanksAndCanBeGivenBack) {
  // Ranks that spin on one core would take seconds.
  const bool spinning = world_size() <= 2;
  for (const int ranks_per_node : {0, 1}) {
    const Communicator measured(MPI_COMM_WORLD,
                                {.ranks_per_node = ranks_per_node, .cores_shared = !spinning});
    const Choices choices = measured.choices();
    EXPECT_TRUE(choices.contains("allreduce") && choices.contains("barrier"));
    // It would refuse if the ranks' differed.
    EXPECT_EQ(Communicator(MPI_COMM_WORLD, {.choices = choices}).choices(), choices);
  }
}

TEST(Choices, EveryVariantGivesTheRightResultOnAnyThreads) {
  for (const char* variant :
       {"mailbox", "flagged", "swap", "tree", "pull", "pull-streaming", "push", "push-mixed",
        "push-streaming", "levels", "levels-streaming"}) {
    CommOptions options{.cores_shared = true, .threads = 2};
    for (const char* key : {"allreduce", "allgather", "reduce_scatter", "broadcast"})
      options.choices[key] = variant;
    Communicator comm(MPI_COMM_WORLD, options);
    EXPECT_EQ(comm.choices().at("allreduce"), variant);
    for (const CollOp op :
         {CollOp::allreduce, CollOp::allgather, CollOp::reduce_scatter, CollOp::broadcast}) {
      const bool large = comm.size() == 2 && std::string_view(variant).ends_with("streaming");
      CollLayout layout{.op = op, .dtype = Dtype::fp64, .ranks = comm.size()};
      layout.size_bytes = layout.fitting_size(large ? 700'000 : 700);
      const Bytes input = input_of(layout, comm.rank(), 1);
      Bytes output(layout.output(comm.rank()).bytes);
      comm.run(layout.call(), input.data(), output.data());
      EXPECT_TRUE(output == output_of(layout, comm.rank(), 1))
          << variant << ", " << describe(layout);
    }
  }
}

TEST(Choices, WrongOnesNameTheirCause) {
  const auto expect = [](const Choices& choices, const char* cause) {
    EXPECT_THAT([&] { Communicator(MPI_COMM_WORLD, {.cores_shared = true, .choices = choices}); },
                testing::ThrowsMessage<std::invalid_argument>(HasSubstr(cause)));
  };
  expect({{"all", "push"}}, "'all' is not known; choose from allreduce");
  expect({{"gather", "shove"}}, "gather: 'shove' is not known; choose from mailbox");
  expect({{"gather", "4K:push"}}, "'4K:push' is out of place");
  expect({{"gather", "pull 4K:push 1K:pull"}}, "gather");
  expect({{"gather", " "}}, "gather is empty");
  if (world_size() == 1) return;
  const Choices own{{"gather", world_rank() == 0 ? "push" : "pull"}};
  EXPECT_THROW(Communicator(MPI_COMM_WORLD, {.choices = own}), Refusal);
}

}  // namespace
}  // namespace moebench::test
