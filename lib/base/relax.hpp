#pragma once

namespace moebench {

/// Tells the core that this is a wait loop, without entering the kernel.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace moebench
