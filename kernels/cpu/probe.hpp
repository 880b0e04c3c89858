#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/copy.hpp"

// Loads and stores with no work between them, which show what memory can do.
namespace moebench::cpu {

/// The spans are aligned to a cache line, and a multiple of this long.
inline constexpr std::size_t probe_unit_bytes = 2048;

/// A way through memory. Which is fastest differs between processors and sizes.
struct Walk {
  /// Each span is cut into 1, 2, 4 or 8 parts that advance together.
  std::size_t streams = 1;
  /// `streaming_to_others` streams to every second part.
  Stores stores = Stores::cached;
  bool prefetch = false;
};

/// Reads all of `from` while it writes `word` to all of `to`, both at an even pace. Returns the XOR
/// of the words read. The spans may overlap.
std::uint32_t read_and_write(std::span<const std::byte> from, std::span<std::byte> to,
                             std::uint32_t word, const Walk& walk);

inline std::uint32_t read_all(std::span<const std::byte> data, std::size_t streams = 1) {
  return read_and_write(data, {}, 0, {streams});
}
inline void write_all(std::span<std::byte> data, std::uint32_t word) {
  read_and_write({}, data, word, {});
}

}  // namespace moebench::cpu
