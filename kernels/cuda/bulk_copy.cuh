#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

// Bulk asynchronous copies between global and shared memory, from Hopper on. Addresses and sizes
// are multiples of 16. As with platform.cuh, the simulator has its own version, so keep logic out.

namespace moebench::cuda {

/// For device code, which must leave these instructions out of older architectures.
#if __CUDA_ARCH__ >= 900
inline constexpr bool compiled_for_bulk_copies = true;
#else
inline constexpr bool compiled_for_bulk_copies = false;
#endif

/// Whether the current GPU runs a version of `kernel` with bulk copies, and has room for a
/// `Shared`.
template <class Shared, class Arguments>
bool runs_bulk_copies(void (*kernel)(Arguments)) {
  cudaFuncAttributes attributes{};
  int device = 0;
  int room = 0;
  return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)) == cudaSuccess &&
         cudaGetDevice(&device) == cudaSuccess &&
         cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device) ==
             cudaSuccess &&
         attributes.ptxVersion >= 90 &&
         sizeof(Shared) + attributes.sharedSizeBytes <= static_cast<std::size_t>(room);
}

/// For a kernel that calls large_shared_memory<Shared>().
template <class Shared, class Arguments>
cudaError_t launch_with(void (*kernel)(Arguments), cudaStream_t stream, int blocks, int threads,
                        Arguments arguments) {
  const auto* function = reinterpret_cast<const void*>(kernel);
  const cudaError_t status =
      cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  if (status != cudaSuccess) return status;
  void* list[] = {&arguments};
  return cudaLaunchKernel(function, dim3(blocks), dim3(threads), list, sizeof(Shared), stream);
}

/// As shared_memory(), but past the 48 KiB that a kernel can declare.
template <class T>
__device__ __forceinline__ T& large_shared_memory() {
  extern __shared__ __align__(128) std::byte dynamic_shared[];
  return *reinterpret_cast<T*>(dynamic_shared);
}

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Orders ordinary accesses to memory and bulk copies, which otherwise may pass each other.
__device__ __forceinline__ void fence_bulk_copies() {
  asm volatile("fence.proxy.async;" : : : "memory");
}

// A barrier in shared memory counts the bytes of loads. A phase of it begins with expect_bytes(),
// and ends when they have arrived. The phases' parities are 0, 1, 0 and so on.

__device__ __forceinline__ void init_barrier(std::uint64_t* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
               :
               : "r"(shared_address(barrier))
               : "memory");
}

__device__ __forceinline__ void expect_bytes(std::uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void bulk_load(std::byte* shared, const std::byte* global, int bytes,
                                          std::uint64_t* barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
      :
      : "r"(shared_address(shared)), "l"(__cvta_generic_to_global(global)), "r"(bytes),
        "r"(shared_address(barrier))
      : "memory");
}

__device__ __forceinline__ bool phase_has_ended(std::uint64_t* barrier, unsigned parity) {
  unsigned ended;
  asm volatile(
      "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; "
      "}"
      : "=r"(ended)
      : "r"(shared_address(barrier)), "r"(parity)
      : "memory");
  return ended != 0;
}

// Each thread commits its own stores in groups, and waits for its own groups.

__device__ __forceinline__ void bulk_store(std::byte* global, const std::byte* shared, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
               :
               : "l"(__cvta_generic_to_global(global)), "r"(shared_address(shared)), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void commit_stores() {
  asm volatile("cp.async.bulk.commit_group;" : : : "memory");
}

/// Until all groups but the `Latest` have read their shared memory.
template <int Latest>
__device__ __forceinline__ void await_stores_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(Latest) : "memory");
}

__device__ __forceinline__ void await_stores_written() {
  asm volatile("cp.async.bulk.wait_group 0;" : : : "memory");
}

}  // namespace moebench::cuda
