#include "sim/cuda/multicast.hpp"

#include <map>
#include <stdexcept>

#include "sim/cuda/driver.hpp"

namespace moebench::sim {
namespace {

/// Kernels run without the driver's mutex.
struct MulticastRanges {
  std::mutex mutex;
  std::map<const std::byte*, std::pair<std::size_t, std::vector<std::byte*>>> by_address;
};

}  // namespace

MulticastRange::MulticastRange(const std::byte* address, std::size_t bytes,
                               std::vector<std::byte*> parts)
    : address_(address) {
  auto& ranges = immortal<MulticastRanges>();
  const std::lock_guard lock(ranges.mutex);
  ranges.by_address[address] = {bytes, std::move(parts)};
}

MulticastRange::~MulticastRange() {
  auto& ranges = immortal<MulticastRanges>();
  const std::lock_guard lock(ranges.mutex);
  ranges.by_address.erase(address_);
}

std::vector<std::byte*> multicast_targets(const std::byte* at) {
  auto& ranges = immortal<MulticastRanges>();
  const std::lock_guard lock(ranges.mutex);
  if (const auto next = ranges.by_address.upper_bound(at); next != ranges.by_address.begin()) {
    const auto offset = static_cast<std::size_t>(at - std::prev(next)->first);
    auto [bytes, targets] = std::prev(next)->second;
    for (std::byte*& target : targets) target += offset;
    if (offset + 16 <= bytes) return targets;
  }
  throw std::logic_error("a multimem instruction has no multicast address with memory bound to it");
}

}  // namespace moebench::sim
