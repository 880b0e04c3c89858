#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"

namespace moebench::comm {

/// Whether the current GPU can be behind a multicast address.
bool has_multicast();

/// Memory of each rank of a node, mapped by all through the driver's virtual-memory calls. Unlike
/// CUDA's IPC handles these reach other hosts of an NVLink domain, and allow a multicast address.
///
/// Both steps are collective, and return why they failed on some rank, or nothing.
class VirtualMemory {
 public:
  /// Fabric handles need an IMEX channel, which few lone hosts have. Without `fabric`, the ranks
  /// are on one host and pass file descriptors.
  VirtualMemory(const MpiRanks& node, bool fabric) : node_(node), fabric_(fabric) {}
  ~VirtualMemory();
  VirtualMemory(const VirtualMemory&) = delete;
  VirtualMemory& operator=(const VirtualMemory&) = delete;

  /// Not initialised. Sizes may differ between ranks.
  std::string share(std::size_t bytes);
  /// Of as many bytes as all ranks have. If it fails, the parts can still be used.
  std::string bind_multicast();

  std::byte* of(int member) const { return parts_.at(member); }
  /// Null unless it is bound.
  std::byte* multicast() const { return multicast_; }

 private:
  using Handle = unsigned long long;

  /// Calls the driver, unless something has failed.
  template <class Function, class... Arguments>
  bool attempt(const char* name, Arguments... arguments);
  /// Makes any rank's failure that of all, and returns whether there is none.
  bool all_well();
  /// The root's handle, as this process knows it. Collective.
  Handle fetch(Handle handle, int root);
  void release_later(Handle handle);
  std::byte* map(Handle handle, std::size_t bytes, std::size_t alignment);

  const MpiRanks& node_;
  bool fabric_;
  int ordinal_ = 0;
  std::string failure_;
  Handle own_ = 0;
  std::size_t least_bytes_ = 0;
  std::vector<std::byte*> parts_;
  std::byte* multicast_ = nullptr;
  std::vector<std::function<void()>> undo_;
};

}  // namespace moebench::comm
