#pragma once

#include "device/host_memory.hpp"
#include "gpu/cuda_device.hpp"
#include "gpu/nccl_comm.hpp"
#include "kernels/cuda/moe.hpp"
#include "transport/node_relay.hpp"

namespace moebench {

/// The part of ipc's dispatch and combine that runs between nodes: NodeRelay's plan, carried out
/// with NCCL on the device's main queue. Packing, sending and returning are collective.
class GpuRelay {
 public:
  GpuRelay(CudaDevice& device, const MpiRanks& comm, NcclComm& nccl, const MoeProblem& problem,
           int blocks);
  static MemoryNeed need(const MpiRanks& comm, const MoeProblem& problem);

  /// Packs those of `moe`'s own tokens that leave the node, and gives `moe` the ones to relay.
  /// Their `ids` and `weights` are in host memory.
  void pack(std::span<const std::int32_t> ids, std::span<const float> weights, cuda::Moe& moe);
  void send_tokens();
  /// Returns the relayed tokens' sums, and adds those that come back to `sums`.
  void return_sums(std::byte* sums);

  const NodeRelay& plan() const { return plan_; }
  ReturnedRows returned_rows();

 private:
  void swap_rows(std::byte* from, std::span<const Parcel> out, std::byte* to,
                 std::span<const Parcel> in, std::size_t row_bytes);

  CudaQueue& queue_;
  NcclComm& nccl_;
  MoeShape shape_;
  std::size_t tokens_;
  std::size_t other_nodes_;
  int blocks_;
  NodeRelay plan_;
  /// Each token's forwarded rows, padded to one for each other node.
  Mirror<std::int32_t> places_;
  Mirror<std::int32_t> relayed_ids_;
  Mirror<float> relayed_weights_;
  Mirror<std::int32_t> relayed_numbers_;
  Mirror<cuda::RelayedParcel> parcels_;
  Buffer forwarded_;
  Buffer relayed_;
  std::vector<std::int32_t> returned_places_;
};

}  // namespace moebench
