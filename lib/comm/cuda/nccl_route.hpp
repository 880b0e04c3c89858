#pragma once

#include "comm/cuda/device.hpp"

namespace moebench {

/// NCCL's calls, or grouped sends and receives where it has none.
class NcclRoute : public Route {
 public:
  using Route::Route;
  /// Opens the device and NCCL for a communicator that is no subset.
  static void open(RouteSetup& setup);

  Buffer allocate(std::size_t bytes) override;
  Buffer allocate_registered(std::size_t bytes) override;
  void group(const std::function<void()>& runs) override;
  void prepare() override;
  void start(Stream stream, bool split) override;
  Forecast forecast(const Collective& collective, int size, bool in_place) const override;
  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override;
  MemoryNeed moe_need(const MoeRoom& room) const override;
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& plan) override;

 protected:
  /// Of these ranks. Collective at first.
  NcclComm& nccl();

 private:
  /// False if NCCL has no call for the operation.
  bool call_directly(const std::byte* in, Stream stream);
  void send_and_receive(const std::byte* in, Stream stream);

  NcclComm* nccl_ = nullptr;
  bool grouping_ = false;
  comm::Scratch staging_{device()};
};

/// By NCCL's sends and receives. These involve only their two ends, so a subset uses the NCCL
/// communicator of the whole and needs none of its own.
std::unique_ptr<CopyBatch> make_nccl_copies(const Route& route, const CopyPlan& plan);
/// By the plan's method into peer memory, and by NCCL to other nodes. Collective.
std::unique_ptr<CopyBatch> make_ipc_copies(const Route& route, const MpiRanks& node,
                                           const CopyPlan& plan);
/// Peer memory inside a node, and each token once to another node over `nccl`. Collective.
std::unique_ptr<MoeSlot> make_ipc_moe(const Route& route, const MpiRanks& node, NcclComm* nccl,
                                      const MoeRoom& room);
MemoryNeed ipc_moe_need(const MpiRanks& all, const MoeRoom& room);

}  // namespace moebench
