#include "routes.hpp"

namespace moebench::test {
namespace {

TEST(Timeout, NamesTheRankThatNeverCame) {
  if (world_size() == 1) GTEST_SKIP() << "one rank waits for nobody";
  const auto direct = std::ranges::find_if(
      routes(), [](const RouteInfo& route) { return route.peer_memory && is_tested(route); });
  ASSERT_NE(direct, routes().end());
  Communicator comm(MPI_COMM_WORLD,
                    {.route = direct->name, .timeout_seconds = 1, .share_gpu = true});
  const Collective barrier{.op = CollOp::barrier};
  comm.prepare(barrier, nullptr, nullptr);
  std::string message;
  try {
    if (comm.rank() == 0) comm.run(barrier, nullptr, nullptr, own_stream());
    comm.wait(own_stream());
  } catch (const std::runtime_error& failure) {
    message = failure.what();
  }
  EXPECT_TRUE(comm.rank() > 0 || message.find("rank ") != std::string::npos) << message;
  EXPECT_EQ(message.find("rank 0"), std::string::npos) << message;
  MPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace
}  // namespace moebench::test
