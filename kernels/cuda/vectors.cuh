#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/blocks.hpp"
#include "kernels/cuda/platform.cuh"

namespace moebench::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = ~0U;
/// Leaves each thread 128 registers, enough for several loads in flight.
inline constexpr int block_threads = 512;
inline constexpr int block_warps = block_threads / warp_size;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline int warp() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ inline int first_lane(unsigned lanes) { return __ffs(static_cast<int>(lanes)) - 1; }

/// Warps take items in turn. Neighbouring items go to different blocks, so that a few items still
/// spread over many SMs.
__device__ inline std::size_t first_item() { return warp() * gridDim.x + blockIdx.x; }
__device__ inline std::size_t item_stride() { return std::size_t{gridDim.x} * block_warps; }

/// The grid for a warp's worth of work in each of `items`.
inline int grid_for(std::size_t items, int blocks) {
  return static_cast<int>(std::clamp<std::size_t>(ceil_div(items, 4), 1, blocks));
}

template <class T>
__device__ inline T* pointer_of_lane(T* pointer, int from) {
  const auto address = static_cast<unsigned long long>(reinterpret_cast<std::uintptr_t>(pointer));
  return reinterpret_cast<T*>(__shfl_sync(all_lanes, address, from));
}

struct alignas(16) Vector {
  std::uint32_t words[4];
};

inline constexpr int vector_bytes = sizeof(Vector);
/// What a warp moves in one instruction.
inline constexpr int line_bytes = warp_size * vector_bytes;

/// Whether all these addresses and sizes are multiples of `unit`, a power of two.
template <class... Values>
__host__ __device__ inline bool multiples_of(unsigned unit, Values... values) {
  return ((std::uintptr_t)(values) | ...) % unit == 0;
}

template <class... Values>
__host__ __device__ inline bool whole_vectors(Values... values) {
  return multiples_of(vector_bytes, values...);
}

__device__ inline bool whole_words(const std::byte* at, int valid) {
  return (reinterpret_cast<std::uintptr_t>(at) | (valid < vector_bytes ? valid : 0)) % 4 == 0;
}

// Accesses to those of 16 bytes that lie in the first `valid`, which may be any number. The others
// read as zero. `Whole` promises alignment and no partial vector; that form has no branch, so that
// several loads overlap.

template <bool Whole>
__device__ __forceinline__ Vector load(const std::byte* at, int valid) {
  Vector vector{};
  if (valid <= 0) return vector;
  if (Whole || (valid >= vector_bytes && whole_vectors(at))) {
    return *reinterpret_cast<const Vector*>(at);
  }
  if (whole_words(at, valid)) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (4 * i < valid) vector.words[i] = reinterpret_cast<const std::uint32_t*>(at)[i];
    }
    return vector;
  }
  // Shifting the bytes in keeps the vector in registers, which indexing it would not.
#pragma unroll 1
  for (int i = (valid < vector_bytes ? valid : vector_bytes) - 1; i >= 0; --i) {
#pragma unroll
    for (int k = 3; k > 0; --k) {
      vector.words[k] = vector.words[k] << 8U | vector.words[k - 1] >> 24U;
    }
    vector.words[0] = vector.words[0] << 8U | static_cast<std::uint32_t>(at[i]);
  }
  return vector;
}

template <bool Whole>
__device__ __forceinline__ void store(std::byte* at, int valid, Vector vector) {
  if (valid <= 0) return;
  if (Whole || (valid >= vector_bytes && whole_vectors(at))) {
    *reinterpret_cast<Vector*>(at) = vector;
    return;
  }
  if (whole_words(at, valid)) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (4 * i < valid) reinterpret_cast<std::uint32_t*>(at)[i] = vector.words[i];
    }
    return;
  }
#pragma unroll 1
  for (int i = 0; i < valid && i < vector_bytes; ++i) {
    at[i] = static_cast<std::byte>(vector.words[0]);
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      vector.words[k] = vector.words[k] >> 8U | vector.words[k + 1] << 24U;
    }
    vector.words[3] >>= 8U;
  }
}

/// As load<true>(), for an address and a size that are only multiples of a `Unit`.
template <class Unit>
__device__ __forceinline__ Vector load_units(const std::byte* at, int valid) {
  constexpr int size = sizeof(Unit);
  Vector vector{};
#pragma unroll
  for (int i = 0; i < vector_bytes; i += size) {
    const std::uint32_t unit = i < valid ? *reinterpret_cast<const Unit*>(at + i) : 0;
    vector.words[i / 4] |= unit << (i % 4 * 8);
  }
  return vector;
}

/// Writes `bytes` of a warp's consecutive lines to `start`; both are multiples of 4. The words move
/// up through the lanes until each lane has an aligned vector, since stores of single words would
/// each fill a quarter of every sector that they touch.
template <int Lines>
__device__ __forceinline__ void store_realigned(std::byte* start, int bytes,
                                                const Vector (&lines)[Lines]) {
  const auto skew = static_cast<int>(reinterpret_cast<std::uintptr_t>(start) % vector_bytes);
  Vector moved[Lines + 1] = {};
#pragma unroll
  for (int i = 0; i < Lines; ++i) moved[i] = lines[i];
#pragma unroll 1
  for (int left = skew; left > 0; left -= 4) {
    std::uint32_t from_line_before = 0;
#pragma unroll
    for (Vector& vector : moved) {
      const std::uint32_t last = rotate_lanes(vector.words[3]);
      vector = {{lane() == 0 ? from_line_before : last, vector.words[0], vector.words[1],
                 vector.words[2]}};
      from_line_before = last;
    }
  }
#pragma unroll
  for (int i = 0; i <= Lines; ++i) {
    const int at = i * line_bytes + lane() * vector_bytes - skew;
    if (at >= 0 && at + vector_bytes <= bytes) {
      *reinterpret_cast<Vector*>(start + at) = moved[i];
    } else if (at < bytes) {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const int word = at + 4 * k;
        if (word >= 0 && word < bytes) {
          *reinterpret_cast<std::uint32_t*>(start + word) = moved[i].words[k];
        }
      }
    }
  }
}

/// The bytes from `at` to `end`, but at most `most`.
__device__ inline int bytes_left(std::size_t at, std::size_t end, int most) {
  return end - at < static_cast<std::size_t>(most) ? static_cast<int>(end - at) : most;
}

}  // namespace moebench::cuda
