#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace moebench::metal {

/// What one thread gets for one of a kernel's parameters: memory or a number.
struct Slot {
  std::byte* memory = nullptr;
  std::size_t bytes = 0;
  unsigned number = 0;
};

using CompiledKernel = void (*)(std::span<const Slot> slots);

/// A kernel of the .metal sources, compiled as C++; null if there is none of that name.
CompiledKernel compiled_kernel(std::string_view name);

/// What the kernels see as MOEBENCH_NONCE, which only Metal can fix at run time.
inline thread_local unsigned running_nonce = 0;

}  // namespace moebench::metal
