#include "layer.hpp"

namespace {
int largest_send = 0;
}  // namespace

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  largest_send = std::max(largest_send, count);
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

// Every method of shm's dispatch and combine, since which of them a machine chooses is not known.
namespace moebench::test {
namespace {

using testing::ThrowsMessage;
using Choices = std::map<std::string, std::string>;

/// Rows end inside a vector, and are longer than the distance of a prefetch.
constexpr MoeShape ragged{677, 14, 6, Dtype::bf16};

Communicator shm_with(Choices choices, int ranks_per_node = 0, int threads = 1) {
  return Communicator(MPI_COMM_WORLD, {.ranks_per_node = ranks_per_node,
                                       .cores_shared = true,
                                       .threads = threads,
                                       .choices = std::move(choices)});
}

/// Returns the rows that this rank dispatched to others of its node.
std::size_t run_layer(Communicator& comm, Moe& moe, const MoeShape& shape,
                      const std::vector<std::size_t>& counts, std::uint64_t seed, int nodes = 1) {
  Batch batch(comm, shape, counts, seed);
  const Dispatched handle = moe.dispatch(batch.tokens());
  const std::size_t sent = moe.trace(handle).node_rows;
  moe.combine(handle, batch.run_experts(handle, seed % 2 == 1), batch.sums());
  batch.expect_sums(nodes);
  return sent;
}

std::vector<std::size_t> each_rank(std::size_t tokens) { return std::vector(world_size(), tokens); }

Choices moe_choices_of(const Communicator& comm) {
  Choices choices = comm.choices();
  std::erase_if(choices, [](const auto& choice) { return !choice.first.starts_with("moe."); });
  return choices;
}

TEST(ShmMoe, EveryMethodMatchesTheReference) {
  for (const char* method : {"pull", "push", "push-plain", "push-streaming"}) {
    Communicator comm = shm_with({{"moe.method", method}});
    for (const Dtype dtype : {Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32, Dtype::fp8,
                              Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
      SCOPED_TRACE(fmt::format("{} {}", method, name_of(dtype)));
      MoeShape shape = ragged;
      shape.dtype = dtype;
      Moe moe(comm, shape, {.tokens = 3});
      for (const std::uint64_t seed : {0, 1}) run_layer(comm, moe, shape, each_rank(3), seed);
    }
  }
}

TEST(ShmMoe, RanksPullOnlyIfAllHaveFewTokens) {
  Communicator comm = shm_with({{"moe.method", "pull 4:push"}});
  // Each token has most experts, and so several rows on each rank.
  const MoeShape shape{40, 24, 24, Dtype::bf16};
  Moe moe(comm, shape, {.tokens = 4});
  const std::size_t once_to_each = 3 * static_cast<std::size_t>(comm.size() - 1);
  std::vector<std::size_t> mixed = each_rank(3);
  mixed.back() = 4;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    EXPECT_EQ(run_layer(comm, moe, shape, each_rank(3), seed), once_to_each);
    EXPECT_GT(run_layer(comm, moe, shape, mixed, seed), 2 * once_to_each);
    // The buffers of dispatch and of combine change sides independently.
    const Batch dropped(comm, shape, each_rank(2), seed);
    moe.release(moe.dispatch(dropped.tokens()));
  }
}

TEST(ShmMoe, PiecesOfAnySizeCrossBetweenNodes) {
  for (const int ranks_per_node : {1, 2}) {
    for (const char* piece : {"1", "4K"}) {
      Communicator comm = shm_with({{"moe.piece", piece}}, ranks_per_node);
      for (const Dtype dtype : {Dtype::bf16, Dtype::fp8}) {
        const MoeShape shape{ragged.hidden, 14, 2, dtype};
        Moe moe(comm, shape, {.tokens = 17});
        std::vector<std::size_t> counts = each_rank(17);
        counts[0] = dtype == Dtype::fp8 ? 0 : 5;
        run_layer(comm, moe, shape, counts, 1, comm.size());
      }
      if (comm.size() <= ranks_per_node) continue;
      const auto key =
          fmt::format("moe.fp8.hidden677.top2of14.ranks{}.tokens16.piece", comm.size());
      EXPECT_EQ(comm.choices()[key], piece[0] == '1' ? "1" : "4096");
    }
  }
}

TEST(ShmMoe, ThreadsShareTheRows) {
  // Enough bytes for several shares.
  const MoeShape shape{4099, 14, 8, Dtype::fp8};
  for (const auto& [method, ranks_per_node] :
       {std::pair("pull", 0), std::pair("push-streaming", 0), std::pair("push", 1)}) {
    Communicator comm = shm_with({{"moe.method", method}}, ranks_per_node, 3);
    Moe moe(comm, shape, {.tokens = 60});
    std::vector<std::size_t> counts = each_rank(1);
    counts[0] = 60;
    run_layer(comm, moe, shape, counts, 2, ranks_per_node == 0 ? 1 : comm.size());
  }
}

TEST(ShmMoe, MeasuredChoicesAreAlikeAndCanBeGivenBack) {
  // Waiting ranks then spin, which takes long if they outnumber the cores.
  if (world_size() > 2) GTEST_SKIP() << "measuring needs a core for each rank";
  Communicator comm(MPI_COMM_WORLD, {.cores_shared = false});
  Moe moe(comm, ragged, {.tokens = 5, .rows = 30 * comm.size() - comm.rank(), .handles = 2});
  run_layer(comm, moe, ragged, each_rank(4), 1);
  Choices choices = moe_choices_of(comm);
  EXPECT_EQ(choices.size(), 1U);
  auto& [key, value] = *choices.begin();
  EXPECT_EQ(key, fmt::format("moe.bf16.hidden677.top6of14.ranks{}.tokens4", comm.size()));
  std::string first = value;
  first.resize(256);
  MPI_Bcast(first.data(), 256, MPI_CHAR, 0, MPI_COMM_WORLD);
  EXPECT_STREQ(first.c_str(), value.c_str());

  // No measurement gives this.
  value = "push-streaming 3:pull";
  Communicator fixed = shm_with(choices);
  const Moe again(fixed, ragged, {.tokens = 7});
  EXPECT_EQ(moe_choices_of(fixed), choices);
}

TEST(ShmMoe, PiecesAreMeasuredAndCanBeGivenBack) {
  if (world_size() > 2) GTEST_SKIP() << "measuring needs a core for each rank";
  const MoeShape shape{4099, 14, 3, Dtype::bf16};
  const std::string key = "moe.bf16.hidden4099.top3of14.ranks2.tokens32.piece";
  const auto largest_send_while_making = [&](Communicator& comm) {
    largest_send = 0;
    Moe moe(comm, shape, {.tokens = 40});
    const int largest = largest_send;
    run_layer(comm, moe, shape, each_rank(40), 1, comm.size());
    return largest;
  };
  Communicator comm(MPI_COMM_WORLD, {.ranks_per_node = 1, .cores_shared = false});
  // On a busy machine only the first size is tried, and that holds 7 rows.
  EXPECT_GE(largest_send_while_making(comm), 7 * shape.value_row_bytes());
  Choices choices = moe_choices_of(comm);
  EXPECT_THAT(choices[key], testing::AnyOf("61440", "245760", "983040"));

  choices[key] = "9000";
  Communicator fixed(MPI_COMM_WORLD,
                     {.ranks_per_node = 1, .cores_shared = false, .choices = choices});
  EXPECT_EQ(largest_send_while_making(fixed), 0);
  EXPECT_EQ(moe_choices_of(fixed), choices);
}

TEST(ShmMoe, BadChoicesAreNamed) {
  const auto make = [](const char* key, const char* value) {
    return [=] { shm_with({{key, value}}); };
  };
  EXPECT_THAT(make("moe.method", "shove"),
              ThrowsMessage<std::invalid_argument>(
                  HasSubstr("moe.method: 'shove' is not known; choose from pull, push")));
  EXPECT_THAT(make("moe.piece", "0"), ThrowsMessage<std::invalid_argument>(HasSubstr("moe.piece")));
  EXPECT_THAT(make("moe.peice", "4K"),
              ThrowsMessage<std::invalid_argument>(HasSubstr("'moe.peice' is not known")));
}

}  // namespace
}  // namespace moebench::test
