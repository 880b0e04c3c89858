#pragma once

#include "sim/cuda/scheduler.hpp"
#include "sim/cuda/shared_pages.hpp"
#include "sim/nccl/board.hpp"

namespace moebench::sim {

/// As Refusal, for NCCL's codes.
struct NcclRefusal {
  ncclResult_t code;
  std::string reason;
};

void require(bool condition, ncclResult_t code, const char* reason);

/// One rank's end of a communicator. The atomics and the board need no lock.
struct NcclRank {
  /// A call that has not completed.
  struct Pending {
    std::function<bool()> ready;
    std::function<void()> finish;
    bool polled = false;
  };

  std::unique_ptr<SharedPages> pages;
  int rank = 0;
  int ranks = 0;
  int device = 0;
  bool blocking = true;
  bool finalized = false;
  std::optional<Pending> pending;
  /// The stream that the pending call holds.
  std::shared_ptr<Stream> held;
  /// NCCL runs a communicator's work in the order of the calls, whatever their streams.
  Point last_work;
  /// Every graph that has captured this communicator has a copy.
  std::shared_ptr<bool> graph_token = std::make_shared<bool>();
  std::vector<void*> windows;
  /// The buffers of captured calls. NCCL forgets them at some later call, and here only at the end.
  std::vector<const void*> graph_buffers;
  std::atomic<ncclResult_t> error = ncclSuccess;
  std::atomic<bool> aborted = false;

  Board& board() const { return *reinterpret_cast<Board*>(pages->data()); }

  /// Runs the call to its end or, on a non-blocking communicator, leaves it to later polls.
  ncclResult_t start(Pending call);
  /// Fails in the background. As on a GPU, the stream then hangs until the communicator is aborted.
  void fail(ncclResult_t code, const std::string& reason);
};

/// Refuses a communicator that is gone, finalized, failed or still in progress.
std::shared_ptr<NcclRank> ready_rank(ncclComm_t comm);

/// The frame of every NCCL function, as cuda_call is of CUDA's.
ncclResult_t nccl_call(const char* name, const std::function<ncclResult_t()>& body);

/// Writes NCCL_TOPO_DUMP_FILE if this is the rank to do so.
void dump_topology(const NcclRank& self);

}  // namespace moebench::sim
