#pragma once

#include "tools/import/import.hpp"

namespace moebench {

/// What NCCL says of itself and its network in one test, if NCCL_DEBUG was set.
class NcclDebug {
 public:
  /// Takes any line of a log, since a message can stick to a part of a row.
  void read(std::string_view line);
  /// Adds to the import's environment. Nodes that disagree add a value each, as logs do.
  void store(Imported& imported) const;

 private:
  /// In rising weight. NCCL reports on every pair of a GPU and a NIC, used or not, and older GPUs
  /// use GPUDirect only to receive.
  enum class GpuDirect { unknown, disabled, enabled, channel_without, channel_with };

  void read_channel(std::string_view route);

  std::set<std::string> versions_, networks_, channel_networks_, transports_;
  /// Each node's list. NCCL may list both kinds, whichever it then uses.
  std::set<std::string> socket_nics_, rdma_nics_;
  GpuDirect gpudirect_ = GpuDirect::unknown;
};

}  // namespace moebench
