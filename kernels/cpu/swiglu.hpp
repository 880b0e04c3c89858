#pragma once

#include <cstddef>

#include "base/dtype.hpp"

// The elementwise steps between an expert's matrix products. They work in FP32.
namespace moebench::cpu {

/// From and to bf16, fp16 or fp32. Narrowing rounds to nearest even.
void widen(float* values, const std::byte* from, std::size_t count, Dtype dtype);
void narrow_to(std::byte* to, const float* values, std::size_t count, Dtype dtype);

/// `gate_up` is `count` gates and then as many ups. Each activation is silu(gate) * up.
void swiglu(float* activations, const float* gate_up, std::size_t count);

/// One row of SwigluGradient. Returns the gradient of `weight`.
float swiglu_gradient(float* outgoing, float* activations, const float* gate_up,
                      const float* incoming, float weight, std::size_t count);

}  // namespace moebench::cpu
