#pragma once

#include <cstdint>

namespace moebench {

/// The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebULL;
  return value ^ (value >> 31U);
}

inline constexpr std::uint64_t golden_step = 0x9e3779b97f4a7c15ULL;

/// One seed from several integers, whose order matters.
template <class... Parts>
constexpr std::uint64_t seed_from(Parts... parts) {
  std::uint64_t seed = 0;
  ((seed = scramble(seed + golden_step + static_cast<std::uint64_t>(parts))), ...);
  return seed;
}

/// The distributions of <random> differ between standard libraries; a seed must not.
class Random {
 public:
  explicit constexpr Random(std::uint64_t seed) : state_(seed) {}

  constexpr std::uint64_t next() { return scramble(state_ += golden_step); }
  /// In [0, bound), for a bound of at most 2^32.
  constexpr std::uint32_t below(std::uint64_t bound) {
    return static_cast<std::uint32_t>(((next() >> 32U) * bound) >> 32U);
  }
  /// In [0, 1).
  constexpr double unit() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

 private:
  std::uint64_t state_;
};

}  // namespace moebench
