#include "kernels/cpu/swiglu.hpp"

#include "base/minifloat.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/swiglu.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.hpp"
// It needs Highway's own header first.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

// The compiler vectorises the plain loops for each target.

void widen(float* values, const std::byte* from, std::size_t count, Dtype dtype) {
  const auto* halves = reinterpret_cast<const std::uint16_t*>(from);
  if (dtype == Dtype::bf16) {
    for (std::size_t i = 0; i < count; ++i) values[i] = from_bf16(halves[i]);
  } else if (dtype == Dtype::fp16) {
    for (std::size_t i = 0; i < count; ++i) values[i] = from_fp16(halves[i]);
  } else {
    std::memcpy(values, from, count * sizeof(float));
  }
}

void narrow_to(std::byte* to, const float* values, std::size_t count, Dtype dtype) {
  auto* halves = reinterpret_cast<std::uint16_t*>(to);
  if (dtype == Dtype::bf16) {
    for (std::size_t i = 0; i < count; ++i) halves[i] = to_bf16(values[i]);
  } else if (dtype == Dtype::fp16) {
    for (std::size_t i = 0; i < count; ++i) halves[i] = to_fp16(values[i]);
  } else {
    std::memcpy(to, values, count * sizeof(float));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> gate) {
  const auto one = hn::Set(d, 1);
  // Past this the exponential would overflow, and the result is as good as 0.
  return hn::Div(one, hn::Add(one, hn::Exp(d, hn::Min(hn::Neg(gate), hn::Set(d, 80)))));
}

/// Calls `step(d, index)` for whole vectors, and then for single elements.
template <class Step>
HWY_INLINE void for_each_vector(std::size_t count, const Step& step) {
  std::size_t i = 0;
  for (; i + hn::Lanes(Floats()) <= count; i += hn::Lanes(Floats())) step(Floats(), i);
  for (; i < count; ++i) step(hn::CappedTag<float, 1>(), i);
}

void swiglu(float* activations, const float* gate_up, std::size_t count) {
  for_each_vector(count, [&](auto d, std::size_t i) HWY_ATTR {
    const auto gate = hn::LoadU(d, gate_up + i);
    const auto silu = hn::Mul(gate, sigmoid(d, gate));
    hn::StoreU(hn::Mul(silu, hn::LoadU(d, gate_up + count + i)), d, activations + i);
  });
}

float swiglu_gradient(float* outgoing, float* activations, const float* gate_up,
                      const float* incoming, float weight, std::size_t count) {
  float total = 0;
  for_each_vector(count, [&](auto d, std::size_t i) HWY_ATTR {
    const auto gate = hn::LoadU(d, gate_up + i);
    const auto up = hn::LoadU(d, gate_up + count + i);
    const auto unweighted = hn::LoadU(d, incoming + i);
    const auto weighted = hn::Mul(unweighted, hn::Set(d, weight));
    const auto opening = sigmoid(d, gate);
    const auto silu = hn::Mul(gate, opening);
    const auto slope = hn::MulAdd(silu, hn::Sub(hn::Set(d, 1), opening), opening);
    const auto activation = hn::Mul(silu, up);
    hn::StoreU(hn::Mul(hn::Mul(weighted, up), slope), d, outgoing + i);
    hn::StoreU(hn::Mul(weighted, silu), d, outgoing + count + i);
    hn::StoreU(hn::Mul(activation, hn::Set(d, weight)), d, activations + i);
    total += hn::GetLane(hn::SumOfLanes(d, hn::Mul(unweighted, activation)));
  });
  return total;
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(widen);
HWY_EXPORT(narrow_to);
HWY_EXPORT(swiglu);
HWY_EXPORT(swiglu_gradient);

void widen(float* values, const std::byte* from, std::size_t count, Dtype dtype) {
  HWY_DYNAMIC_DISPATCH(widen)(values, from, count, dtype);
}

void narrow_to(std::byte* to, const float* values, std::size_t count, Dtype dtype) {
  HWY_DYNAMIC_DISPATCH(narrow_to)(to, values, count, dtype);
}

void swiglu(float* activations, const float* gate_up, std::size_t count) {
  HWY_DYNAMIC_DISPATCH(swiglu)(activations, gate_up, count);
}

float swiglu_gradient(float* outgoing, float* activations, const float* gate_up,
                      const float* incoming, float weight, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(swiglu_gradient)(outgoing, activations, gate_up, incoming, weight,
                                               count);
}

}  // namespace moebench::cpu
#endif
