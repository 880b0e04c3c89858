#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace moebench::cpu {

/// Streaming stores skip the cache and the read that a cached store costs. They are not ordered:
/// call finish_streaming() before telling another core that the data is there.
enum class Stores {
  cached,
  streaming,
  /// Cached to the first destination, which is the caller's own, and streaming to the others.
  streaming_to_others,
};

void finish_streaming();

/// Copies to every destination, reading the source from memory once. Any alignment; no overlap.
/// `upcoming`, if not null, is the next source, of the same size, and is fetched meanwhile.
void copy_to_all(std::span<std::byte* const> destinations, const std::byte* source,
                 std::size_t bytes, Stores stores, const std::byte* upcoming = nullptr);

inline void copy(std::byte* destination, const std::byte* source, std::size_t bytes,
                 Stores stores) {
  copy_to_all({&destination, 1}, source, bytes, stores);
}

}  // namespace moebench::cpu
