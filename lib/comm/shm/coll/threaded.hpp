#pragma once

#include "base/thread_pool.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {

/// cpu::copy_to_all() and cpu::reduce(), shared among a rank's threads where that pays.
class ThreadedKernels {
 public:
  explicit ThreadedKernels(ThreadPool& threads) : threads_(threads) {}

  void copy(std::span<std::byte* const> to, const std::byte* from, std::size_t bytes,
            cpu::Stores stores) const;
  void reduce(std::span<std::byte* const> to, std::span<const std::byte* const> from,
              std::size_t bytes, const cpu::Reduction& reduction, cpu::Stores stores) const;

 private:
  /// Calls `work(offset, bytes)` for shares of the bytes. False if they are too few to share.
  template <class Work>
  bool share(std::size_t bytes, const Work& work) const;

  ThreadPool& threads_;
};

}  // namespace moebench
