#pragma once

#include <map>
#include <memory>
#include <set>

#include "moebench/memory.hpp"

namespace moebench {

/// NCCL registers a graph's buffers by address, and forgets them only some calls after the graph is
/// gone. It would take new memory at such an address for the old, so that memory is not freed while
/// NCCL lives. It serves later allocations instead.
class GraphMemory : public std::enable_shared_from_this<GraphMemory> {
 public:
  /// GPU memory with any content.
  Buffer allocate(std::size_t bytes);
  /// Told of each buffer that NCCL is given.
  void note(const void* buffer, Stream stream);
  /// Frees memory of another origin now, or with this object if a graph has used it.
  void release(Buffer memory, std::size_t bytes);

 private:
  bool was_captured(const std::byte* data, std::size_t bytes) const;

  std::set<const std::byte*> captured_;
  /// By size.
  std::multimap<std::size_t, Buffer> spare_, retired_;
};

}  // namespace moebench
