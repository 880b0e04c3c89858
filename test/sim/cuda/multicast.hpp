#pragma once

#include <cstddef>
#include <vector>

namespace moebench::sim {

/// While it lives, the `bytes` at `address` stand for those of all `parts` in multimem
/// instructions.
class MulticastRange {
 public:
  MulticastRange(const std::byte* address, std::size_t bytes, std::vector<std::byte*> parts);
  ~MulticastRange();
  MulticastRange(const MulticastRange&) = delete;
  MulticastRange& operator=(const MulticastRange&) = delete;

 private:
  const std::byte* address_;
};

/// Where 16 bytes at a multicast address lie on each GPU. Throws std::logic_error for any other.
std::vector<std::byte*> multicast_targets(const std::byte* at);

}  // namespace moebench::sim
