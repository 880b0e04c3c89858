#pragma once

#include <functional>

#include "moebench/comm.hpp"
#include "support/fixtures.hpp"
#include "support/values.hpp"

// The library as a customer meets it. A test program runs the same tests on the routes of one kind
// of memory: that of on_host.cpp or of on_gpu.cpp.
namespace moebench::test {

bool is_tested(const RouteInfo& route);
/// The caller's own memory, from new or cudaMalloc.
Buffer own_memory(std::size_t bytes);
Stream own_stream();
/// Between any two kinds of memory, once the stream is idle.
void transfer(void* to, const void* from, std::size_t bytes);

template <class T>
Buffer uploaded(const std::vector<T>& values) {
  Buffer buffer = own_memory(values.size() * sizeof(T));
  transfer(buffer.get(), values.data(), values.size() * sizeof(T));
  return buffer;
}

template <class T>
std::vector<T> downloaded(const T* from, std::size_t count) {
  std::vector<T> values(count);
  transfer(values.data(), from, count * sizeof(T));
  return values;
}

inline int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

/// Every route on one node; on nodes of 1, 2 and 3 ranks, the last one uneven; and on nodes whose
/// ranks are not adjacent. `nodes` is an upper bound.
inline void for_each_route(const std::function<void(Communicator& comm, int nodes)>& test) {
  const int size = world_size();
  int tested = 0;
  for (const RouteInfo& route : routes()) {
    if (route.on_request || !is_tested(route)) continue;
    SCOPED_TRACE(route.name);
    ++tested;
    // A small cache makes the larger test cases stream.
    CommOptions options{
        .route = route.name, .cores_shared = true, .cache_bytes = 65536, .share_gpu = true};
    // Only a route with peer memory cares for nodes.
    for (int each = 0; each < (route.peer_memory ? std::min(size, 4) : 1); ++each) {
      SCOPED_TRACE(fmt::format("{} ranks a node", each));
      options.ranks_per_node = each;
      Communicator comm(MPI_COMM_WORLD, options);
      test(comm, each == 0 ? 1 : size);
    }
    if (size < 3 || !route.peer_memory) continue;
    SCOPED_TRACE("interleaved nodes");
    options.ranks_per_node = (size + 1) / 2;
    MPI_Comm interleaved = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank() % options.ranks_per_node, &interleaved);
    Communicator comm = Communicator(MPI_COMM_WORLD, options).subset(interleaved);
    MPI_Comm_free(&interleaved);
    test(comm, 2);
  }
  EXPECT_GE(tested, 2);
}

}  // namespace moebench::test
