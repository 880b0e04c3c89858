#include <mutex>
#include <set>
#include <thread>

#include "layer.hpp"

namespace moebench::test {
namespace {

using testing::ElementsAre;
using testing::ThrowsMessage;

/// Notes which threads start, and with which numbers.
struct Starts {
  std::mutex mutex;
  std::multiset<int> numbers;
  std::set<std::thread::id> threads{std::this_thread::get_id()};

  CommOptions options(const char* route) {
    return {
        .route = route, .cores_shared = true, .threads = 3, .on_thread_start = [this](int number) {
          const std::scoped_lock lock(mutex);
          numbers.insert(number);
          threads.insert(std::this_thread::get_id());
        }};
  }
};

TEST(Threads, ShmStartsThemOnceForAllSubsets) {
  Starts starts;
  Communicator comm(MPI_COMM_WORLD, starts.options("shm"));
  EXPECT_EQ(comm.subset(MPI_COMM_SELF).workers(), 3);
  EXPECT_THAT(starts.numbers, ElementsAre(1, 2));
  EXPECT_EQ(starts.threads.size(), 3U);
}

// Kokkos starts once in a process, so no other test of this program may use the mpi route.
TEST(Threads, MpiHasThoseOfKokkosOrSaysWhyNot) {
  Starts starts;
  Communicator comm(MPI_COMM_WORLD, starts.options("mpi"));
  if (library_versions()["kokkos"].ends_with("Serial")) {
    EXPECT_EQ(comm.workers(), 1);
    EXPECT_THAT(comm.choices()["fallback.threads"], HasSubstr("build with a Kokkos for OpenMP"));
  } else {
    EXPECT_EQ(comm.workers(), 3);
    EXPECT_THAT(starts.numbers, ElementsAre(1, 2));
    EXPECT_EQ(starts.threads.size(), 3U);
    EXPECT_FALSE(comm.choices().contains("fallback.threads"));
  }
  const MoeShape shape{300, 14, 3, Dtype::fp8};
  Moe moe(comm, shape, {.tokens = 20});
  Batch batch(comm, shape, std::vector<std::size_t>(comm.size(), 20), 1);
  const Dispatched handle = moe.dispatch(batch.tokens());
  moe.combine(handle, batch.run_experts(handle), batch.sums());
  batch.expect_sums(1);
}

TEST(Threads, ABadCountOrAFailedStartIsThrown) {
  for (const char* route : {"mpi", "shm"}) {
    EXPECT_THAT([&] { Communicator(MPI_COMM_WORLD, {.route = route, .threads = 0}); },
                ThrowsMessage<std::invalid_argument>(HasSubstr("at least 1")));
  }
  const CommOptions options{.threads = 3, .on_thread_start = [](int number) {
                              if (number == 2) throw std::runtime_error("no such core");
                            }};
  EXPECT_THAT([&] { Communicator(MPI_COMM_WORLD, options); },
              ThrowsMessage<std::runtime_error>(HasSubstr("no such core")));
}

}  // namespace
}  // namespace moebench::test
