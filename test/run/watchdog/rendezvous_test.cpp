#include "run/watchdog/rendezvous.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>

#include "base/strings.hpp"
#include "support/fixtures.hpp"

namespace moebench::watch {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Rendezvous : public testing::Test {
 protected:
  static constexpr int ranks = 3;

  std::string secret() const { return split(listener.contact(), ' ').at(0); }

  /// A connection on which nothing has been said.
  Channel call() const {
    Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{
        AF_INET, htons(std::stoi(split(listener.contact(), ' ').at(1))), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
    return Channel(std::move(socket));
  }

  /// Serves until all is quiet, and returns the ranks that joined.
  std::vector<int> serve() {
    std::vector<int> joined;
    while (wait_for(listener.descriptor(), POLLIN, 0.1)) {
      for (const Follower& follower : listener.admit()) joined.push_back(follower.rank);
    }
    return joined;
  }

  std::vector<int> join(int rank) {
    auto caller = std::async(std::launch::async, connect_to_leader, listener.contact(), rank);
    std::vector<int> joined;
    for (bool last = false; !last;) {
      last = caller.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      std::ranges::copy(serve(), std::back_inserter(joined));
    }
    return joined;
  }

  static bool connected(Channel& caller) {
    caller.receive();
    return caller.open();
  }

  Listener listener{ranks, false};
};

TEST_F(Rendezvous, SilentCallersMakeWayForRanks) {
  Channel slow = call();
  slow.send(Kind::hello, 1, secret());
  EXPECT_THAT(serve(), IsEmpty());
  std::vector<Channel> silent(100);
  for (Channel& caller : silent) caller = call();
  EXPECT_THAT(join(2), ElementsAre(2));
  EXPECT_LE(std::ranges::count_if(silent, connected), Listener::spare_places + ranks);
  slow.send(Kind::ping);
  EXPECT_THAT(serve(), ElementsAre(1));
  listener.close();
  EXPECT_EQ(std::ranges::count_if(silent, connected), 0);
}

TEST_F(Rendezvous, SilentCallersMakeWayWhenDescriptorsRunOut) {
  const Channel silent = call();
  serve();
  Channel caller = call();
  caller.send(Kind::hello, 1, secret());
  caller.send(Kind::ping);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit full{static_cast<rlim_t>(Descriptor(dup(caller.descriptor())).get()),
                    before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &full);
  const std::vector<int> joined = serve();
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_THAT(joined, ElementsAre(1));
}

TEST_F(Rendezvous, ARankThatGaveUpHasNotJoinedAndCanCallAgain) {
  call().send(Kind::hello, 1, secret());
  EXPECT_THAT(serve(), IsEmpty());
  EXPECT_THAT(join(1), ElementsAre(1));
}

TEST_F(Rendezvous, ARanksChannelCarriesLargeMessages) {
  const std::string large(3'000'000, 'x');
  auto caller = std::async(std::launch::async, [&] {
    Channel channel = connect_to_leader(listener.contact(), 2);
    channel.await(60);
    channel.send(Kind::file, 1, large);
  });
  std::vector<Follower> joined;
  while (joined.empty() && wait_for(listener.descriptor(), POLLIN, 60)) joined = listener.admit();
  ASSERT_EQ(joined.size(), 1U);
  joined[0].channel.send(Kind::ping);
  EXPECT_TRUE(joined[0].channel.await(60).value_or(Message{}).text == large);
  caller.get();
}

TEST_F(Rendezvous, AWrongSecretOrRankIsTurnedAway) {
  for (const auto& [rank, text] : {std::pair(1, std::string(32, 'x')),
                                   {1, secret() + "x"},
                                   {0, secret()},
                                   {ranks, secret()}}) {
    Channel caller = call();
    caller.send(Kind::hello, rank, text);
    caller.send(Kind::ping);
    EXPECT_THAT(serve(), IsEmpty());
    EXPECT_FALSE(connected(caller));
  }
}

}  // namespace
}  // namespace moebench::watch
