#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "moebench/memory.hpp"
#include "moebench/types.hpp"

#define MOEBENCH_API [[gnu::visibility("default")]]

// A call is collective unless it is const: all ranks make it, in the same order, from one thread
// at a time. So is destroying what it made. On a GPU, pointers are device addresses, and a call has
// finished when its stream gets there; the caller orders calls on different streams.
//
// A wrong argument throws std::invalid_argument, and a failure std::runtime_error.
namespace moebench {

/// Thrown on every rank alike, in place of a hang. Whatever threw it can still be used.
class MOEBENCH_API Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// How a route does a kind of work. What is only `queued` can be captured in a CUDA graph.
enum class Support { none, by_host, queued_on_one_node, queued };

/// How bytes are copied, on a route that has several ways. The last two involve one rank.
enum class CopyMethod { only, engine, kernel, host_to_device, device_to_host };

/// What a route declares about itself.
struct RouteInfo {
  std::string name;
  bool on_gpu = false;
  /// Whether it is the field's usual way, which other routes are compared with.
  bool baseline = false;
  /// Whether a benchmark runs it only where it is named.
  bool on_request = false;
  /// Whether the ranks of a node load and store each other's memory.
  bool peer_memory = false;
  Support moe = Support::by_host;
  Support collectives = Support::by_host;
  Support copies = Support::by_host;
  std::vector<Dtype> moe_dtypes{Dtype::bf16, Dtype::fp16,  Dtype::fp32,  Dtype::int32,
                                Dtype::fp8,  Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4};
  std::vector<CopyMethod> copy_methods{CopyMethod::only};
  /// The route whose messages it sends to other nodes, if not its own.
  std::string between_nodes;
  /// Whether CommOptions::register_buffers applies.
  bool registers_buffers = false;
  /// Whether an in-place reduce_scatter may leave its block at the front, which saves a copy.
  bool scatters_to_front = false;
  /// What starting a call costs that one would not expect; usually empty.
  std::string launch_note;
  /// Whether it is another library, whose arrays a caller reaches only through Moe::converter().
  bool adapter = false;
  /// The most dispatches that can await their combine at once.
  std::size_t most_handles = SIZE_MAX;
};

/// All routes, also those that cannot run here.
MOEBENCH_API const std::vector<RouteInfo>& routes();
/// The versions of what the routes are built on, by name.
MOEBENCH_API std::map<std::string, std::string> library_versions();

struct CommOptions {
  std::string route = "shm";
  /// If positive, each host is cut into nodes of that many ranks, which share no memory. Otherwise
  /// a node is a host, or for `ipc` all hosts of an NVLink domain.
  int ranks_per_node = 0;
  /// How long to wait for a rank in shared or GPU memory. MPI's and NCCL's calls wait for ever.
  double timeout_seconds = 120;
  /// Whether a waiting rank yields. By default it does if ranks outnumber their CPUs.
  std::optional<bool> cores_shared;
  /// This rank's share of the host's caches, past which stores bypass them. 0 asks the system.
  std::size_t cache_bytes = 0;
  /// The most thread blocks of a kernel that communicates. 0 is one for each SM.
  int blocks = 0;
  /// Whether allocate() gives NCCL's symmetric windows.
  bool register_buffers = false;
  /// Whether ranks may use the same GPU, which checks logic and not speed. NCCL then needs a
  /// different NCCL_HOSTID in each process's environment.
  bool share_gpu = false;
  /// How many threads of a route on the host work for this rank, counting the caller's.
  int threads = 1;
  /// If set, each of the other threads calls it first with its number, from 1, so as to be pinned.
  std::function<void(int)> on_thread_start;
  /// What a route on the host takes in place of measuring, as Communicator::choices() gave it.
  std::map<std::string, std::string> choices;
};

/// One collective operation. A rank's input or output is `count` elements, or that many for each
/// rank where the operation gathers, scatters or exchanges blocks. One that it lacks is ignored.
///
/// In place, output and input are the same address, except that a rank's own block of a gather or
/// scatter lies where it belongs in the whole. Without a root, all ranks or none work in place.
struct Collective {
  CollOp op = CollOp::allreduce;
  /// In an alltoallv, a bound on all that any rank sends or receives.
  std::size_t count = 0;
  Dtype dtype = Dtype::fp32;
  Redop redop = Redop::sum;
  int root = 0;
  /// In an alltoallv, the elements for and from each rank, whose blocks lie one after another.
  std::span<const std::size_t> send_counts;
  std::span<const std::size_t> receive_counts;
};

/// What a collective would take besides its buffers.
struct Forecast {
  MemoryNeed scratch;
  /// How it is made, if not by the plain call of the route's library.
  std::string note;
};

class Route;

/// A route among some ranks. What is made from it may outlive it, but not MPI_Finalize.
class MOEBENCH_API Communicator {
 public:
  /// `comm` is duplicated, so the caller's own messages never meet the route's. A route on GPUs
  /// uses the current CUDA device. Throws Refusal if the route cannot run here.
  explicit Communicator(MPI_Comm comm, const CommOptions& options = {});
  /// The same route among the ranks of `part`, who alone call this. It shares what is slow to set
  /// up, such as NCCL's connections.
  Communicator subset(MPI_Comm part);

  const RouteInfo& info() const;
  int rank() const;
  int size() const;
  /// The thread blocks or threads that may work on this rank.
  int workers() const;
  /// What the route has so far chosen by measurement, alike on all ranks that took part. A key that
  /// starts with "fallback." names a path that was given up, and its value is the reason. A
  /// communicator and its subsets share these, and first uses add to them.
  std::map<std::string, std::string> choices() const;

  /// Zeroed memory on which the route is fastest, of one size on all ranks. Other memory works too,
  /// and may cost a copy.
  Buffer allocate(std::size_t bytes);
  /// The same, but each rank registers its own with NCCL if the route uses that.
  Buffer allocate_registered(std::size_t bytes);

  void run(const Collective& call, const void* input, void* output, Stream stream = nullptr);
  /// As run() in two halves, between which the caller can work but must leave the buffers and
  /// counts alone. Starting may wait for other ranks to start. The next collective finishes it too.
  void start(const Collective& call, const void* input, void* output, Stream stream = nullptr);
  void finish(Stream stream = nullptr);
  /// `runs` calls run() on one stream and on buffers that do not overlap. NCCL gets those calls as
  /// one group, and other routes make them one after another.
  void group(const std::function<void()>& runs);
  /// Sets up what such a call would at its first use, which a graph's capture does not allow.
  void prepare(const Collective& call, const void* input, void* output);

  /// Throws if work on the GPU has failed.
  void check() const;
  /// Blocks until the stream is idle, but unlike CUDA's own wait gives up after the timeout. It
  /// checks, and throws the Refusal of a dispatch that was only queued.
  void wait(Stream stream) const;

  /// Of allocate().
  MemoryNeed need(std::size_t bytes) const;
  Forecast forecast(const Collective& call, int ranks, bool in_place) const;

 private:
  friend class Moe;
  friend class Copies;
  explicit Communicator(std::shared_ptr<Route> route);

  std::shared_ptr<Route> route_;
};

}  // namespace moebench
