#pragma once

#include "moebench/comm.hpp"

namespace moebench {

/// One rank's edges of a pattern of copies. It sends the same buffer to all of its targets.
struct CopyPlan {
  std::vector<int> sources;
  std::vector<int> targets;
  std::size_t bytes = 0;
  /// Copies in a batch, each with buffers of its own.
  std::size_t slots = 1;
  /// Two ranks take turns, each waiting for the other's message: `first` sends the even slots and
  /// its peer the odd ones. Otherwise all copies of a batch are started together.
  bool ping_pong = false;
  int first = 0;
  /// One of the route's.
  CopyMethod method = CopyMethod::only;

  bool sends(int rank, std::size_t slot) const {
    return !targets.empty() && (!ping_pong || (slot % 2 == 0) == (rank == first));
  }
  bool receives(int rank, std::size_t slot) const { return !ping_pong || !sends(rank, slot); }
};

class CopyBatch;

/// A fixed pattern of copies between ranks, with its buffers.
class MOEBENCH_API Copies {
 public:
  Copies(Communicator& comm, const CopyPlan& plan);
  static MemoryNeed need(const Communicator& comm, const CopyPlan& plan);

  std::span<std::byte> outgoing(std::size_t slot) const;
  /// `source` indexes the plan's sources.
  std::span<std::byte> incoming(std::size_t source, std::size_t slot) const;
  /// Makes the whole batch. Once it has finished on every rank, all data has arrived.
  void run(Stream stream = nullptr);

 private:
  std::shared_ptr<Route> route_;
  std::shared_ptr<CopyBatch> batch_;
};

}  // namespace moebench
