#include "kernels/cpu/copy.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/streaming_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

void copy_to_all(std::span<std::byte* const> destinations, const std::byte* source,
                 std::size_t bytes, Stores stores, const std::byte* upcoming) {
  // A tile stays in the first-level cache while it goes to each destination. Even for one,
  // memcpy gets pieces: beyond the second-level cache glibc drops the string instruction, which
  // spares the read of the destination.
  const std::size_t tile = destinations.size() > 1       ? 16384
                           : stores == Stores::streaming ? bytes
                                                         : 262144;
  const std::size_t own =
      std::min<std::size_t>(stores == Stores::streaming ? 0 : 1, destinations.size());
  const auto cached = destinations.first(stores == Stores::cached ? destinations.size() : own);
  const auto streamed = destinations.subspan(cached.size());
  for (std::size_t at = 0; at < bytes; at += tile) {
    const std::size_t length = std::min(tile, bytes - at);
    for (std::byte* destination : cached) std::memcpy(destination + at, source + at, length);
    if (streamed.empty()) continue;
    if (upcoming == nullptr) {
      stream_to_all(streamed, at, source + at, length, [] {});
      continue;
    }
    const std::byte* ahead = upcoming + at;
    const std::size_t step = line_bytes / streamed.size();
    stream_to_all(streamed, at, source + at, length, [&] {
      hwy::Prefetch(ahead);
      ahead += step;
    });
  }
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(copy_to_all);

void finish_streaming() { hwy::FlushStream(); }

void copy_to_all(std::span<std::byte* const> destinations, const std::byte* source,
                 std::size_t bytes, Stores stores, const std::byte* upcoming) {
  HWY_DYNAMIC_DISPATCH(copy_to_all)(destinations, source, bytes, stores, upcoming);
}

}  // namespace moebench::cpu
#endif
