#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

// Only code built for a family of Blackwell GPUs, such as sm_100a, can convert to FP4.
#if __CUDA_ARCH_FAMILY_SPECIFIC__ >= 1000
#include <cuda_fp4.h>
#endif

#include <cstdint>

#include "base/minifloat.hpp"
#include "moebench/types.hpp"

// All that only nvcc can compile. The simulator has its own version of this one file, so keep
// logic out of it.

namespace moebench::cuda {

template <class Arguments>
cudaError_t launch(void (*kernel)(Arguments), cudaStream_t stream, int blocks, int threads,
                   Arguments arguments) {
  void* list[] = {&arguments};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(threads), list,
                          0, stream);
}

/// The block's shared memory, uninitialised. A kernel uses one type.
template <class T>
__device__ __forceinline__ T& shared_memory() {
  __shared__ T value;
  return value;
}

__device__ __forceinline__ std::uint64_t load_acquire(const std::uint64_t* flag) {
  std::uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

__device__ __forceinline__ void store_release(std::uint64_t* flag, std::uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(flag), "l"(value) : "memory");
}

// Each half of a pair is one access, and they are in no order.

__device__ __forceinline__ ulonglong2 load_relaxed(const ulonglong2* at) {
  ulonglong2 pair;
  asm volatile("ld.relaxed.sys.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.x), "=l"(pair.y)
               : "l"(at)
               : "memory");
  return pair;
}

__device__ __forceinline__ void store_relaxed(ulonglong2* at, ulonglong2 pair) {
  asm volatile("st.relaxed.sys.v2.u64 [%0], {%1, %2};"
               :
               : "l"(at), "l"(pair.x), "l"(pair.y)
               : "memory");
}

// 16 bytes of every GPU behind a multicast address. These need Hopper and CUDA 12.2, and otherwise
// do nothing: a trap would cost the context, which could then not fall back.
#define MOEBENCH_MULTIMEM \
  (__CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202)

template <Dtype Type>
__device__ __forceinline__ uint4 multimem_sum([[maybe_unused]] const std::byte* at) {
  uint4 sum{};
#if MOEBENCH_MULTIMEM
  if constexpr (Type == Dtype::bf16) {
    asm volatile(
        "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.bf16x2 {%0, %1, %2, %3}, [%4];"
        : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)
        : "l"(at)
        : "memory");
  } else if constexpr (Type == Dtype::fp16) {
    asm volatile(
        "multimem.ld_reduce.relaxed.sys.global.add.acc::f32.v4.f16x2 {%0, %1, %2, %3}, [%4];"
        : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)
        : "l"(at)
        : "memory");
  } else {
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(sum.x), "=r"(sum.y), "=r"(sum.z), "=r"(sum.w)
                 : "l"(at)
                 : "memory");
  }
#endif
  return sum;
}

__device__ __forceinline__ void multimem_store([[maybe_unused]] std::byte* at,
                                               [[maybe_unused]] uint4 value) {
#if MOEBENCH_MULTIMEM
  asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(at), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
               : "memory");
#endif
}

__device__ __forceinline__ std::uint64_t now_nanoseconds() {
  std::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Called in every turn of a wait. Sleeping would add to each latency, so a GPU does nothing.
__device__ __forceinline__ void relax() {}

/// Every lane of the warp gets the word of the lane below it, and the first that of the last.
__device__ __forceinline__ std::uint32_t rotate_lanes(std::uint32_t word) {
  return __shfl_sync(~0U, word, static_cast<int>((threadIdx.x + 31) % 32));
}

/// Into the L2 cache.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.L2 [%0];" : : "l"(address));
}

// Pairs of narrow floats, the first in the low bits. All round to nearest even.

__device__ __forceinline__ std::uint32_t to_bf16_pair(float low, float high) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
  return pair.x | std::uint32_t{pair.y} << 16U;
}

__device__ __forceinline__ std::uint32_t to_fp16_pair(float low, float high) {
  const __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | std::uint32_t{pair.y} << 16U;
}

__device__ __forceinline__ float widen_fp16(std::uint16_t bits) {
  return __half2float(__ushort_as_half(bits));
}

__device__ __forceinline__ std::uint32_t to_fp8_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
#else
  // Without the instruction, the toolkit's version goes through double.
  return to_fp8(low) | std::uint32_t{to_fp8(high)} << 8U;
#endif
}

__device__ __forceinline__ std::uint32_t to_fp4_pair(float low, float high) {
#if __CUDA_ARCH_FAMILY_SPECIFIC__ >= 1000
  return __nv_cvt_float2_to_fp4x2({low, high}, __NV_E2M1, cudaRoundNearest);
#else
  return to_fp4(low) | std::uint32_t{to_fp4(high)} << 4U;
#endif
}

}  // namespace moebench::cuda
