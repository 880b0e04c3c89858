#include "kernels/cpu/rows.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/codecs_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

HWY_INLINE void prefetch_to_write(const std::byte* line) {
#if HWY_ARCH_X86_64
  // The builtin only reads unless the whole build targets a newer CPU.
  asm volatile("prefetchw %0" : : "m"(*line));
#else
  __builtin_prefetch(line, 1);
#endif
}

void copy_by_lines(const RowCopy& copy, const RowCopy& next, std::size_t bytes) {
  const Words d;
  const std::span<std::byte* const> destinations = copy.destinations;
  const std::byte* const source = copy.source;
  const auto copy_line = [&](std::byte* to, std::size_t at) HWY_ATTR {
    for (std::size_t i = at; i < at + line_bytes; i += vector_bytes(d))
      put(get(d, source + i), d, to + i);
  };
  std::size_t at = 0;
  // A line past a row's end may be another core's to write, and must be left alone.
  for (; at + lead_bytes < bytes; at += line_bytes) {
    hwy::Prefetch(source + at + lead_bytes);
    for (std::byte* to : destinations) {
      prefetch_to_write(to + at + lead_bytes);
      copy_line(to, at);
    }
  }
  for (std::size_t ahead = 0; at + line_bytes <= bytes; at += line_bytes, ahead += line_bytes) {
    if (next.source != nullptr) hwy::Prefetch(next.source + ahead);
    for (const std::byte* to : next.destinations) prefetch_to_write(to + ahead);
    for (std::byte* to : destinations) copy_line(to, at);
  }
  if (at == bytes) return;
  for (std::byte* to : destinations) std::memcpy(to + at, source + at, bytes - at);
}

template <class Codec>
void sum_terms_of(std::byte* out, bool partial, const RowSum& sum, const RowSum& next,
                  std::size_t count) {
  using Element = typename Codec::Element;
  using Partial = PlainCodec<float>;
  constexpr std::size_t widening = sizeof(Element) == 2 ? 2 : 1;
  const Floats d;
  const std::size_t step = 2 * hn::Lanes(d) * sizeof(Element);
  const std::size_t bytes = count * sizeof(Element);
  const auto [rows, weights, partials] = sum;
  const auto fetch = [](const std::byte* from, std::size_t length) {
    for (std::size_t i = 0; i < length; i += line_bytes) hwy::Prefetch(from + i);
  };
  std::size_t at = 0;
  for (std::size_t next_at = 0; at + 2 * step <= bytes; at += 2 * step) {
    const bool inside = at + lead_bytes < bytes;
    const std::size_t ahead = inside ? at + lead_bytes : at;
    if (!inside) {
      for (const std::byte* row : next.rows) fetch(row + next_at, 2 * step);
      for (const std::byte* row : next.partials)
        fetch(row + widening * next_at, widening * 2 * step);
      next_at += 2 * step;
    }
    auto a0 = hn::Zero(d), b0 = a0, a1 = a0, b1 = a0;
    FloatVector a, b;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const auto weight = hn::Set(d, weights[k]);
      fetch(rows[k] + ahead, 2 * step);
      Codec::load(rows[k] + at, a, b);
      a0 = hn::MulAdd(weight, a, a0);
      b0 = hn::MulAdd(weight, b, b0);
      Codec::load(rows[k] + at + step, a, b);
      a1 = hn::MulAdd(weight, a, a1);
      b1 = hn::MulAdd(weight, b, b1);
    }
    for (const std::byte* row : partials) {
      fetch(row + widening * ahead, widening * 2 * step);
      Partial::load(row + widening * at, a, b);
      a0 = hn::Add(a0, a);
      b0 = hn::Add(b0, b);
      Partial::load(row + widening * (at + step), a, b);
      a1 = hn::Add(a1, a);
      b1 = hn::Add(b1, b);
    }
    const std::size_t stretch = partial ? widening : 1;
    for (std::size_t i = 0; i < stretch * 2 * step; i += line_bytes)
      prefetch_to_write(out + stretch * ahead + i);
    if (partial) {
      Partial::store<false>(a0, b0, out + widening * at);
      Partial::store<false>(a1, b1, out + widening * (at + step));
    } else {
      Codec::template store<false>(a0, b0, out + at);
      Codec::template store<false>(a1, b1, out + at + step);
    }
  }
  for (; at < bytes; at += sizeof(Element)) {
    float total = 0;
    Element element;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      std::memcpy(&element, rows[k] + at, sizeof element);
      total += weights[k] * Codec::widen(element);
    }
    for (const std::byte* row : partials) {
      float term = 0;
      std::memcpy(&term, row + widening * at, sizeof term);
      total += term;
    }
    if (partial) {
      std::memcpy(out + widening * at, &total, sizeof total);
    } else {
      element = Codec::shorten(total);
      std::memcpy(out + at, &element, sizeof element);
    }
  }
}

void sum_terms(std::byte* out, bool partial, const RowSum& sum, const RowSum& next,
               std::size_t count, Dtype dtype) {
  switch (dtype) {
    case Dtype::bf16:
      return sum_terms_of<Bf16Codec>(out, partial, sum, next, count);
    case Dtype::fp16:
      return sum_terms_of<Fp16Codec>(out, partial, sum, next, count);
    case Dtype::fp32:
      return sum_terms_of<PlainCodec<float>>(out, partial, sum, next, count);
    case Dtype::int32:
      return sum_terms_of<Int32AsFloatCodec>(out, partial, sum, next, count);
    default:
      throw RunError("there is no weighted sum of {}", name_of(dtype));
  }
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(copy_by_lines);
HWY_EXPORT(sum_terms);

void copy_by_lines(const RowCopy& copy, const RowCopy& next, std::size_t bytes) {
  HWY_DYNAMIC_DISPATCH(copy_by_lines)(copy, next, bytes);
}

void sum_terms(std::byte* out, bool partial, const RowSum& sum, const RowSum& next,
               std::size_t count, Dtype dtype) {
  HWY_DYNAMIC_DISPATCH(sum_terms)(out, partial, sum, next, count, dtype);
}

}  // namespace moebench::cpu
#endif
