#pragma once

#include <string>
#include <vector>

#include "compiled_kernels.hpp"
#include "series/metal/device.hpp"
#include "signature.hpp"
#include "sim/executor/executor.hpp"

namespace moebench::metal {

/// Binds by the attributes in the source, and refuses what Metal's validation layer would.
class SimulatedKernel final : public Pipeline {
 public:
  SimulatedKernel(const std::string& name, const std::string& source, std::size_t simd_width);

  std::size_t simd_width() const override { return simd_width_; }
  std::size_t most_threads() const override { return 1024; }
  void run(const Dispatch& dispatch, sim::Order order, std::uint64_t seed) const;

 private:
  std::vector<Slot> bind(const Dispatch& dispatch, std::span<std::byte> arguments) const;

  std::string name_;
  std::size_t simd_width_;
  std::vector<Attribute> attributes_;
  unsigned nonce_ = 0;
  CompiledKernel function_ = nullptr;
};

}  // namespace moebench::metal
