// Streaming a buffer to several places. Included once a target.
#if defined(MOEBENCH_STREAMING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOEBENCH_STREAMING_INL
#undef MOEBENCH_STREAMING_INL
#else
#define MOEBENCH_STREAMING_INL
#endif

#include <algorithm>
#include <span>

#include "kernels/cpu/vectors_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

/// Copies `bytes` from `source` to `offset` of each destination. The core mostly waits for its
/// stores to drain, so `meanwhile`, called after each line, gets its work done almost for free.
template <class Work>
HWY_INLINE void stream_to_all(std::span<std::byte* const> destinations, std::size_t offset,
                              const std::byte* source, std::size_t bytes, const Work& meanwhile) {
  const Words d;
  const auto whole_lines = [&](const std::byte* to) {
    const std::size_t first = std::min(bytes, bytes_to_line(to));
    return std::pair(first, first + (bytes - first) / line_bytes * line_bytes);
  };
  // Part of a line takes a cached store, and if that missed it would hold up all stores behind it.
  bool ragged = false;
  for (std::byte* destination : destinations) {
    std::byte* to = destination + offset;
    const auto [first, end] = whole_lines(to);
    if (first > 0) hwy::Prefetch(to);
    if (end < bytes) hwy::Prefetch(to + end);
    ragged = ragged || first > 0 || end < bytes;
  }
  for (std::byte* destination : destinations) {
    std::byte* to = destination + offset;
    const auto [first, end] = whole_lines(to);
    for (std::size_t at = first; at < end; at += line_bytes) {
      for (std::size_t i = 0; i < line_bytes; i += vector_bytes(d)) {
        put<true>(get(d, source + at + i), d, to + at + i);
      }
      meanwhile();
    }
  }
  if (!ragged) return;
  for (std::byte* destination : destinations) {
    std::byte* to = destination + offset;
    const auto [first, end] = whole_lines(to);
    if (first > 0) std::memcpy(to, source, first);
    if (end < bytes) std::memcpy(to + end, source + end, bytes - end);
  }
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
