#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>

#include "base/minifloat.hpp"
#include "moebench/types.hpp"
#include "sim/cuda/multicast.hpp"
#include "sim/cuda/runtime.hpp"
#include "sim/executor/executor.hpp"

// Takes the place of kernels/cuda/platform.cuh, and of the built-ins that the kernels use. Outside
// nvcc, CUDA's own headers define __global__ and the like as nothing.

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#undef __forceinline__
#define __forceinline__ inline

#define threadIdx (uint3{::moebench::sim::position().thread, 0, 0})
#define blockIdx (uint3{::moebench::sim::position().group, 0, 0})
#define blockDim (uint3{::moebench::sim::position().threads, 1, 1})
#define gridDim (uint3{::moebench::sim::position().groups, 1, 1})

namespace moebench::cuda {

template <class Arguments>
cudaError_t launch(void (*kernel)(Arguments), cudaStream_t stream, int blocks, int threads,
                   Arguments arguments) {
  static_assert(sizeof arguments <= 4096 && std::is_trivially_copyable_v<Arguments>);
  return sim::launch(stream, dim3(blocks), dim3(threads), 0, [=] {
    // Counted for each kind of kernel, so that a repeating sequence meets every order.
    thread_local std::uint64_t launches = 0;
    ++launches;
    sim::run_grid({static_cast<unsigned>(blocks), static_cast<unsigned>(threads),
                   sim::order_of_launch(launches + launches / 3), launches},
                  [&] { kernel(arguments); });
  });
}

template <class T>
T& shared_memory() {
  return *reinterpret_cast<T*>(sim::group_memory(sizeof(T)));
}

inline std::uint64_t load_acquire(const std::uint64_t* flag) {
  return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}
inline void store_release(std::uint64_t* flag, std::uint64_t value) {
  __atomic_store_n(flag, value, __ATOMIC_RELEASE);
}
inline ulonglong2 load_relaxed(const ulonglong2* at) {
  return {__atomic_load_n(&at->x, __ATOMIC_ACQUIRE), __atomic_load_n(&at->y, __ATOMIC_ACQUIRE)};
}
inline void store_relaxed(ulonglong2* at, ulonglong2 pair) {
  if (sim::drops("st.relaxed")) return;
  __atomic_store_n(&at->x, pair.x, __ATOMIC_RELEASE);
  __atomic_store_n(&at->y, pair.y, __ATOMIC_RELEASE);
}

template <Dtype Type>
uint4 multimem_sum(const std::byte* at) {
  using Element = std::conditional_t<Type == Dtype::fp32, float, std::uint16_t>;
  using Elements = std::array<Element, sizeof(uint4) / sizeof(Element)>;
  Elements elements{};
  std::array<float, elements.size()> sums{};
  for (const std::byte* part : sim::multicast_targets(at)) {
    elements = std::bit_cast<Elements>(*reinterpret_cast<const uint4*>(part));
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if constexpr (Type == Dtype::fp32) {
        sums[i] += elements[i];
      } else {
        sums[i] += Type == Dtype::bf16 ? from_bf16(elements[i]) : from_fp16(elements[i]);
      }
    }
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if constexpr (Type == Dtype::fp32) {
      elements[i] = sums[i];
    } else {
      elements[i] = Type == Dtype::bf16 ? to_bf16(sums[i]) : to_fp16(sums[i]);
    }
  }
  return std::bit_cast<uint4>(elements);
}
inline void multimem_store(std::byte* at, uint4 value) {
  if (sim::drops("multimem.st")) return;
  for (std::byte* part : sim::multicast_targets(at)) *reinterpret_cast<uint4*>(part) = value;
}

inline std::uint64_t now_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
using sim::relax;
inline void prefetch(const void* /*address*/) {}

inline std::uint32_t to_bf16_pair(float low, float high) {
  return to_bf16(low) | std::uint32_t{to_bf16(high)} << 16U;
}
inline std::uint32_t to_fp16_pair(float low, float high) {
  return to_fp16(low) | std::uint32_t{to_fp16(high)} << 16U;
}
inline float widen_fp16(std::uint16_t bits) { return from_fp16(bits); }
inline std::uint32_t to_fp8_pair(float low, float high) {
  return to_fp8(low) | std::uint32_t{to_fp8(high)} << 8U;
}
inline std::uint32_t to_fp4_pair(float low, float high) {
  return to_fp4(low) | std::uint32_t{to_fp4(high)} << 4U;
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline void __syncthreads() { sim::group_barrier(); }
inline void __syncwarp() { sim::warp_exchange(0); }

// Every lane must take part in these, whatever the mask.

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int from) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, &sim::warp_exchange(bits)[from % sim::warp_width], sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % sim::warp_width) ^ distance);
}

inline std::uint32_t rotate_lanes(std::uint32_t word) {
  if (sim::drops("rotate_lanes")) return word;
  return __shfl_sync(~0U, word, static_cast<int>(threadIdx.x + sim::warp_width - 1));
}

inline unsigned lanes_with(std::span<const std::uint64_t> values, std::uint64_t wanted) {
  unsigned lanes = 0;
  unsigned lane = 0;
  for (const std::uint64_t value : values) lanes |= unsigned{value == wanted} << lane++;
  return lanes;
}

inline unsigned __ballot_sync(unsigned /*mask*/, bool vote) {
  return lanes_with(sim::warp_exchange(vote ? 1 : 0), 1);
}
inline unsigned __match_any_sync(unsigned /*mask*/, unsigned value) {
  return lanes_with(sim::warp_exchange(value), value);
}

template <class T>
T atomicAdd(T* total, T value) {
  return std::atomic_ref(*total).fetch_add(value);
}

template <class T>
T atomicMin(T* least, T value) {
  const std::atomic_ref shared(*least);
  T old = shared.load();
  while (value < old && !shared.compare_exchange_weak(old, value)) {
  }
  return old;
}

}  // namespace moebench::cuda
