#pragma once

#include <nccl.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/cuda/poller.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "comm/cuda/graph_memory.hpp"

// An older library lacks these, and must still load. usable_nccl_version() says which may be
// called.
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 19, 0)
#pragma weak ncclMemAlloc
#pragma weak ncclMemFree
#pragma weak ncclCommRegister
#pragma weak ncclCommDeregister
#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
#pragma weak ncclCommWindowRegister
#pragma weak ncclCommWindowDeregister
#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
#pragma weak ncclAlltoAll
#endif

namespace moebench {

/// The lower of the versions of NCCL's header and library, as NCCL_VERSION() encodes it.
int usable_nccl_version();
/// The library's, as "2.28.9".
std::string nccl_version_text();
inline bool nccl_has_windows() { return usable_nccl_version() >= NCCL_VERSION(2, 27, 0); }
/// From 2.23 a non-blocking communicator starts a thread for every call, which short calls show.
bool nccl_launches_from_threads();

/// An NCCL communicator. Its calls block, as in nccl-tests, unless NCCL_COMM_BLOCKING is 0.
class NcclComm {
 public:
  /// With the ranks of `comm`, and at most `blocks` thread blocks unless that is 0. Collective.
  NcclComm(const MpiRanks& comm, const Poller& poller, int blocks, GraphMemory& graph_memory);
  /// Collective, but aborts instead while an exception unwinds.
  ~NcclComm();
  NcclComm(const NcclComm&) = delete;
  NcclComm& operator=(const NcclComm&) = delete;

  ncclComm_t handle() const { return handle_; }
  std::span<const int> world_ranks() const { return world_ranks_; }
  /// The numbers here of the ranks of `part`.
  std::vector<int> ranks_of(const MpiRanks& part) const;

  /// Takes the result of `call`, and waits until NCCL has queued its work. Only then may anything
  /// else go on that stream.
  void finish(ncclResult_t result, const char* call);
  /// Throws RunError if NCCL has failed in the background.
  void probe() const { settled(); }

  /// The sends and receives that `messages` makes run side by side.
  void group(const std::function<void()>& messages);
  /// The calls between these two are one group. Each does nothing if it is already so.
  void open_group();
  void close_group();
  /// Inside group(). Both sides give the same size, and nothing is sent for 0 bytes.
  void send(const std::byte* data, std::size_t bytes, int to, Stream stream);
  void receive(std::byte* data, std::size_t bytes, int from, Stream stream);

  /// Memory that is registered as a symmetric window. Collective, with one size. When it is freed
  /// it is kept for a later call, since NCCL 2.27 never gets a window's address space back.
  Buffer allocate_window(std::size_t bytes);
  /// Memory that this rank registers by itself.
  Buffer allocate_registered(std::size_t bytes);

 private:
  void check(ncclResult_t result, const char* call) const;
  bool settled() const;
  void abort() noexcept;
  Buffer register_window(std::size_t bytes);

  const Poller& poller_;
  GraphMemory& graph_memory_;
  std::vector<int> world_ranks_;
  ncclComm_t handle_ = nullptr;
  const char* last_call_ = "";
  std::shared_ptr<void> last_window_;
  bool group_open_ = false;
  /// By size.
  std::multimap<std::size_t, Buffer> spare_windows_;
};

/// A communicator for each set of ranks, kept since one takes seconds to make.
class NcclComms {
 public:
  /// Starts with that of `world`. Collective.
  NcclComms(const MpiRanks& world, const Poller& poller, int blocks, GraphMemory& graph_memory);
  ~NcclComms();
  NcclComms(const NcclComms&) = delete;
  NcclComms& operator=(const NcclComms&) = delete;

  /// Throws RunError if NCCL has failed in the background.
  void probe() const;
  NcclComm& world() const { return *comms_.front(); }
  /// Collective over `comm`.
  NcclComm& of(const MpiRanks& comm);

 private:
  const Poller& poller_;
  int blocks_;
  GraphMemory& graph_memory_;
  std::vector<std::unique_ptr<NcclComm>> comms_;
};

}  // namespace moebench
