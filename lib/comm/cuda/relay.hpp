#pragma once

#include "comm/api/node_relay.hpp"
#include "comm/cuda/device.hpp"
#include "kernels/cuda/moe.hpp"

namespace moebench {

/// The part of ipc's dispatch and combine that runs between nodes: NodeRelay's plan, carried out
/// with NCCL. Packing, sending and returning are collective.
class GpuRelay {
 public:
  GpuRelay(const Route& route, NcclComm& nccl, const MoeRoom& room);
  static MemoryNeed need(const MpiRanks& comm, const MoeRoom& room);

  /// Packs those of `moe`'s own tokens that leave the node, and gives `moe` the ones to relay.
  /// `asked` is how many tokens the caller brought. Throws Refusal.
  void pack(cuda::Moe& moe, std::size_t asked, Stream stream);
  void send_tokens(Stream stream);
  /// Returns the relayed tokens' sums, and adds those that come back to `sums`.
  void return_sums(std::byte* sums, Stream stream);

  const NodeRelay& plan() const { return plan_; }
  const std::byte* returned() const { return forwarded_.get(); }

 private:
  void swap_rows(std::byte* from, std::span<const NodeMessage> out, std::byte* to,
                 std::span<const NodeMessage> in, std::size_t row_bytes, Stream stream);

  comm::Device& device_;
  NcclComm& nccl_;
  const MoeRoom& room_;
  std::size_t other_nodes_;
  std::size_t most_relayed_;
  std::size_t tokens_ = 0;
  NodeRelay plan_;
  comm::Mirror<std::int32_t> ids_{device_, room_.selections()};
  comm::Mirror<float> weights_{device_, room_.selections()};
  /// Each token's forwarded rows, padded to one for each other node.
  comm::Mirror<std::int32_t> places_{device_, room_.tokens * other_nodes_};
  comm::Mirror<std::int32_t> relayed_ids_{device_, most_relayed_ * room_.shape.topk};
  comm::Mirror<float> relayed_weights_{device_, most_relayed_ * room_.shape.topk};
  comm::Mirror<std::int32_t> relayed_numbers_{device_, most_relayed_};
  comm::Mirror<cuda::RelayedMessage> messages_{device_, plan_.incoming().size()};
  Buffer forwarded_;
  comm::Scratch relayed_{device_};
};

}  // namespace moebench
