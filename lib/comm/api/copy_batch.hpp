#pragma once

#include "base/mpi/mpi_ranks.hpp"
#include "moebench/copies.hpp"

namespace moebench {

/// A plan's copies by one route. A rank's memory is its incoming buffers, source by source, and
/// then its outgoing ones.
class CopyBatch {
 public:
  CopyBatch(const MpiRanks& ranks, CopyPlan plan, const RouteInfo& route);
  virtual ~CopyBatch() = default;
  static std::size_t bytes_for(const CopyPlan& plan, const RouteInfo& route);

  virtual void run(Stream stream) = 0;
  std::span<std::byte> outgoing(std::size_t slot) const {
    return {outgoing_ + offset_of(0, slot), plan_.bytes};
  }
  std::span<std::byte> incoming(std::size_t source, std::size_t slot) const {
    return {incoming_ + offset_of(source, slot), plan_.bytes};
  }

 protected:
  const MpiRanks& ranks() const { return ranks_; }
  const CopyPlan& plan() const { return plan_; }
  std::size_t offset_of(std::size_t buffer, std::size_t slot) const {
    return (buffer * plan_.slots + slot) * stride_;
  }
  /// The outgoing buffers follow the incoming ones unless they are given.
  void use_memory(std::byte* incoming, std::byte* outgoing = nullptr) {
    incoming_ = incoming;
    outgoing_ = outgoing != nullptr ? outgoing : incoming + offset_of(plan_.sources.size(), 0);
  }

  /// Starts MPI messages for the whole batch, with every peer or only with those on other nodes.
  void start_messages(Messages& messages, bool remote_only) const;
  void ping_pong_by_message() const;

 private:
  const MpiRanks& ranks_;
  CopyPlan plan_;
  std::size_t stride_;
  std::byte* incoming_ = nullptr;
  std::byte* outgoing_ = nullptr;
};

}  // namespace moebench
