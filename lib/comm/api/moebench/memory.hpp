#pragma once

#include <cstddef>
#include <functional>
#include <memory>

struct CUstream_st;

namespace moebench {

/// A cudaStream_t. Routes on the host ignore it.
using Stream = CUstream_st*;

/// Owns memory of the host or of a GPU.
using Buffer = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;

/// What something allocates on one rank.
struct MemoryNeed {
  double private_bytes = 0;
  /// Host memory that peers map.
  double shared_bytes = 0;
  double gpu_bytes = 0;

  double host_bytes() const { return private_bytes + shared_bytes; }
  MemoryNeed operator+(const MemoryNeed& other) const {
    return {private_bytes + other.private_bytes, shared_bytes + other.shared_bytes,
            gpu_bytes + other.gpu_bytes};
  }
  MemoryNeed operator*(std::size_t times) const {
    const auto factor = static_cast<double>(times);
    return {private_bytes * factor, shared_bytes * factor, gpu_bytes * factor};
  }
};

}  // namespace moebench
