#include "kernels/cpu/copy.hpp"

#include <algorithm>
#include <array>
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

std::uint32_t read_all(std::span<const std::byte> data, std::size_t streams) {
  const Words d;
  const std::size_t step = vector_bytes(d);
  const std::size_t length = data.size() / streams;
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  for (std::size_t at = 0; at < length; at += 4 * step) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      const std::byte* from = data.data() + stream * length + at;
      even = hn::Xor(even, hn::Xor(get(d, from), get(d, from + 2 * step)));
      odd = hn::Xor(odd, hn::Xor(get(d, from + step), get(d, from + 3 * step)));
    }
  }
  std::array<std::uint32_t, most_words> lanes{};
  hn::StoreU(hn::Xor(even, odd), d, lanes.data());
  std::uint32_t result = 0;
  for (const std::uint32_t lane : lanes) result ^= lane;
  return result;
}

template <bool Streaming>
void write_words(std::span<std::byte> data, std::uint32_t word) {
  const Words d;
  const auto words = hn::Set(d, word);
  const std::size_t step = vector_bytes(d);
  for (std::size_t at = 0; at < data.size(); at += 4 * step) {
    for (std::size_t i = 0; i < 4; ++i) put<Streaming>(words, d, data.data() + at + i * step);
  }
}

void write_all(std::span<std::byte> data, std::uint32_t word, Stores stores) {
  if (stores == Stores::cached) return write_words<false>(data, word);
  write_words<true>(data, word);
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(copy_to_all);
HWY_EXPORT(read_all);
HWY_EXPORT(write_all);

void finish_streaming() { hwy::FlushStream(); }

void copy_to_all(std::span<std::byte* const> destinations, const std::byte* source,
                 std::size_t bytes, Stores stores, const std::byte* upcoming) {
  HWY_DYNAMIC_DISPATCH(copy_to_all)(destinations, source, bytes, stores, upcoming);
}

std::uint32_t read_all(std::span<const std::byte> data, std::size_t streams) {
  return HWY_DYNAMIC_DISPATCH(read_all)(data, streams);
}

void write_all(std::span<std::byte> data, std::uint32_t word, Stores stores) {
  HWY_DYNAMIC_DISPATCH(write_all)(data, word, stores);
}

}  // namespace moebench::cpu
#endif
