#include "kernels/cpu/probe.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/probe.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

/// What one stream moves before the next has its turn.
constexpr std::size_t turn_bytes = probe_unit_bytes / 8;

template <bool Streaming>
HWY_INLINE void write_turn(WordVector words, std::byte* to) {
  const Words d;
  for (std::size_t i = 0; i < turn_bytes; i += vector_bytes(d)) put<Streaming>(words, d, to + i);
}

template <bool Prefetch>
std::uint32_t walk_through(std::span<const std::byte> from, std::span<std::byte> to,
                           std::uint32_t word, Walk walk) {
  const Words d;
  const std::size_t step = vector_bytes(d);
  const auto words = hn::Set(d, word);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  const std::size_t read_length = from.size() / walk.streams;
  const std::size_t write_length = to.size() / walk.streams;
  const std::size_t longer = std::max(read_length, write_length);
  const std::size_t cached = walk.stores == Stores::cached      ? walk.streams
                             : walk.stores == Stores::streaming ? 0
                                                                : walk.streams / 2;
  const std::byte* reading = from.data();
  std::byte* writing = to.data();
  std::size_t read_credit = 0;
  std::size_t write_credit = 0;
  for (std::size_t at = 0; at < longer; at += turn_bytes) {
    read_credit += read_length;
    write_credit += write_length;
    if (read_credit >= longer) {
      read_credit -= longer;
      for (std::size_t stream = 0; stream < walk.streams; ++stream) {
        const std::byte* lines = reading + stream * read_length;
        for (std::size_t i = 0; Prefetch && i < turn_bytes; i += line_bytes)
          hwy::Prefetch(lines + lead_bytes + i);
        for (std::size_t i = 0; i < turn_bytes; i += 2 * step) {
          even = hn::Xor(even, get(d, lines + i));
          odd = hn::Xor(odd, get(d, lines + i + step));
        }
      }
      reading += turn_bytes;
    }
    if (write_credit >= longer) {
      write_credit -= longer;
      for (std::size_t stream = 0; stream < cached; ++stream)
        write_turn<false>(words, writing + stream * write_length);
      for (std::size_t stream = cached; stream < walk.streams; ++stream)
        write_turn<true>(words, writing + stream * write_length);
      writing += turn_bytes;
    }
  }
  std::array<std::uint32_t, most_words> lanes{};
  hn::StoreU(hn::Xor(even, odd), d, lanes.data());
  std::uint32_t result = 0;
  for (const std::uint32_t lane : lanes) result ^= lane;
  return result;
}

std::uint32_t read_and_write(std::span<const std::byte> from, std::span<std::byte> to,
                             std::uint32_t word, const Walk& walk) {
  return walk.prefetch ? walk_through<true>(from, to, word, walk)
                       : walk_through<false>(from, to, word, walk);
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(read_and_write);

std::uint32_t read_and_write(std::span<const std::byte> from, std::span<std::byte> to,
                             std::uint32_t word, const Walk& walk) {
  return HWY_DYNAMIC_DISPATCH(read_and_write)(from, to, word, walk);
}

}  // namespace moebench::cpu
#endif
