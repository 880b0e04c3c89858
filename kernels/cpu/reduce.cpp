#include "kernels/cpu/reduce.hpp"

#include <algorithm>
#include <array>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/codecs_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

using Sources = std::span<const std::byte* const>;
using Destinations = std::span<std::byte* const>;

template <class Codec>
HWY_INLINE std::size_t step_bytes() {
  return 2 * hn::Lanes(Tag<typename Codec::Wide>()) * sizeof(typename Codec::Element);
}

template <class Codec>
HWY_INLINE typename Codec::Wide load_one(const std::byte* from) {
  typename Codec::Element element;
  std::memcpy(&element, from, sizeof element);
  return Codec::widen(element);
}

template <class Codec>
HWY_INLINE void store_one(typename Codec::Wide value, std::byte* to) {
  const typename Codec::Element element = Codec::shorten(value);
  std::memcpy(to, &element, sizeof element);
}

template <class Codec, bool Streaming>
void weighted_sum_as(std::byte* out, Sources rows, const float* weights, std::size_t bytes,
                     Sources upcoming) {
  const Floats d;
  const std::size_t step = step_bytes<Codec>();
  std::size_t at = 0;
  for (; at + 2 * step <= bytes; at += 2 * step) {
    // Rows are too short for the hardware's prefetcher, which would start cold on each.
    const bool inside = at + lead_bytes < bytes;
    const std::size_t ahead = inside ? at + lead_bytes : (at + lead_bytes) % bytes;
    for (const std::byte* row : inside ? rows : upcoming) {
      for (std::size_t i = 0; i < 2 * step; i += line_bytes) hwy::Prefetch(row + ahead + i);
    }
    auto a0 = hn::Zero(d), b0 = a0, a1 = a0, b1 = a0;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const auto weight = hn::Set(d, weights[k]);
      FloatVector a, b;
      Codec::load(rows[k] + at, a, b);
      a0 = hn::MulAdd(weight, a, a0);
      b0 = hn::MulAdd(weight, b, b0);
      Codec::load(rows[k] + at + step, a, b);
      a1 = hn::MulAdd(weight, a, a1);
      b1 = hn::MulAdd(weight, b, b1);
    }
    Codec::template store<Streaming>(a0, b0, out + at);
    Codec::template store<Streaming>(a1, b1, out + at + step);
  }
  for (; at < bytes; at += sizeof(typename Codec::Element)) {
    float sum = 0;
    for (std::size_t k = 0; k < rows.size(); ++k) sum += weights[k] * load_one<Codec>(rows[k] + at);
    store_one<Codec>(sum, out + at);
  }
}

template <class Codec>
void weighted_sum_of(std::byte* out, Sources rows, const float* weights, std::size_t count,
                     Stores stores, Sources upcoming) {
  const std::size_t bytes = count * sizeof(typename Codec::Element);
  if (stores == Stores::streaming && bytes_to_line(out) == 0) {
    return weighted_sum_as<Codec, true>(out, rows, weights, bytes, upcoming);
  }
  weighted_sum_as<Codec, false>(out, rows, weights, bytes, upcoming);
}

void weighted_sum(std::byte* out, Sources rows, const float* weights, std::size_t count,
                  Dtype dtype, Stores stores, Sources upcoming) {
  switch (dtype) {
    case Dtype::bf16:
      return weighted_sum_of<Bf16Codec>(out, rows, weights, count, stores, upcoming);
    case Dtype::fp16:
      return weighted_sum_of<Fp16Codec>(out, rows, weights, count, stores, upcoming);
    case Dtype::fp32:
      return weighted_sum_of<PlainCodec<float>>(out, rows, weights, count, stores, upcoming);
    case Dtype::int32:
      return weighted_sum_of<Int32AsFloatCodec>(out, rows, weights, count, stores, upcoming);
    default:
      throw RunError("there is no weighted sum of {}", name_of(dtype));
  }
}

template <Redop Op, class T>
HWY_INLINE T apply_one(T a, T b) {
  if constexpr (Op == Redop::min) return std::min(a, b);
  if constexpr (Op == Redop::max) return std::max(a, b);
  // Signed overflow is undefined; unsigned wraps as the vector instructions do.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const auto x = static_cast<Wrapping>(+a);
  const auto y = static_cast<Wrapping>(+b);
  return static_cast<T>(Op == Redop::prod ? x * y : x + y);
}

template <Redop Op, class D, class V>
HWY_INLINE V apply(D d, V a, V b) {
  using T = hn::TFromD<D>;
  if constexpr (Op == Redop::min) {
    return hn::Min(a, b);
  } else if constexpr (Op == Redop::max) {
    return hn::Max(a, b);
  } else if constexpr (Op != Redop::prod) {
    return hn::Add(a, b);
  } else if constexpr (std::is_floating_point_v<T> ||
                       (sizeof(T) == 4 && HWY_TARGET != HWY_SCALAR)) {
    return hn::Mul(a, b);
  } else {
    // Highway 1.0 cannot multiply 8-bit or 64-bit lanes; the compiler vectorises this loop.
    std::array<T, hn::MaxLanes(D())> x{}, y{};
    hn::StoreU(a, d, x.data());
    hn::StoreU(b, d, y.data());
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = apply_one<Op>(x[i], y[i]);
    return hn::LoadU(d, x.data());
  }
}

template <class Codec, Redop Op>
void reduce_as(Destinations destinations, Sources sources, std::size_t bytes, int divisor,
               std::size_t cached) {
  using Wide = typename Codec::Wide;
  const Tag<Wide> d;
  const std::size_t step = step_bytes<Codec>();
  std::size_t at = 0;
  for (; at + step <= bytes; at += step) {
    hn::Vec<Tag<Wide>> a, b, next_a, next_b;
    Codec::load(sources[0] + at, a, b);
    for (const std::byte* source : sources.subspan(1)) {
      Codec::load(source + at, next_a, next_b);
      a = apply<Op>(d, a, next_a);
      b = apply<Op>(d, b, next_b);
    }
    if constexpr (Op == Redop::avg) {
      a = hn::Div(a, hn::Set(d, static_cast<Wide>(divisor)));
      b = hn::Div(b, hn::Set(d, static_cast<Wide>(divisor)));
    }
    for (std::byte* to : destinations.first(cached)) Codec::template store<false>(a, b, to + at);
    for (std::byte* to : destinations.subspan(cached)) Codec::template store<true>(a, b, to + at);
    // The hardware's prefetcher stops at every page end, and is slow to start. What lies past the
    // end may be another core's to write.
    if (bytes <= 4 * lead_bytes || at + lead_bytes >= bytes) continue;
    for (const std::byte* source : sources) {
      for (std::size_t i = 0; i < step; i += line_bytes)
        hwy::Prefetch(source + at + lead_bytes + i);
    }
  }
  for (; at < bytes; at += sizeof(typename Codec::Element)) {
    Wide value = load_one<Codec>(sources[0] + at);
    for (const std::byte* source : sources.subspan(1)) {
      value = apply_one<Op>(value, load_one<Codec>(source + at));
    }
    if constexpr (Op == Redop::avg) value /= static_cast<Wide>(divisor);
    for (std::byte* to : destinations) store_one<Codec>(value, to + at);
  }
}

template <class Codec>
void reduce_of(Destinations to, Sources from, std::size_t count, const Reduction& reduction,
               std::size_t cached) {
  const std::size_t bytes = count * sizeof(typename Codec::Element);
  switch (reduction.op) {
    case Redop::sum:
      return reduce_as<Codec, Redop::sum>(to, from, bytes, 1, cached);
    case Redop::prod:
      return reduce_as<Codec, Redop::prod>(to, from, bytes, 1, cached);
    case Redop::min:
      return reduce_as<Codec, Redop::min>(to, from, bytes, 1, cached);
    case Redop::max:
      return reduce_as<Codec, Redop::max>(to, from, bytes, 1, cached);
    case Redop::avg:
      if constexpr (std::is_floating_point_v<typename Codec::Wide>) {
        return reduce_as<Codec, Redop::avg>(to, from, bytes, reduction.divisor, cached);
      }
  }
  throw RunError("there is no average of {}", name_of(reduction.dtype));
}

void reduce(Destinations to, Sources from, std::size_t count, const Reduction& reduction,
            Stores stores) {
  // How many destinations, from the first on, get cached stores. Streaming needs alignment.
  std::size_t cached = std::min<std::size_t>(stores == Stores::streaming ? 0 : 1, to.size());
  for (const std::byte* destination : to) {
    if (stores == Stores::cached || bytes_to_line(destination) != 0) cached = to.size();
  }
  switch (reduction.dtype) {
    case Dtype::int8:
      return reduce_of<PlainCodec<std::int8_t>>(to, from, count, reduction, cached);
    case Dtype::uint8:
      return reduce_of<PlainCodec<std::uint8_t>>(to, from, count, reduction, cached);
    case Dtype::int32:
      return reduce_of<PlainCodec<std::int32_t>>(to, from, count, reduction, cached);
    case Dtype::int64:
      return reduce_of<PlainCodec<std::int64_t>>(to, from, count, reduction, cached);
    case Dtype::fp16:
      return reduce_of<Fp16Codec>(to, from, count, reduction, cached);
    case Dtype::bf16:
      return reduce_of<Bf16Codec>(to, from, count, reduction, cached);
    case Dtype::fp32:
      return reduce_of<PlainCodec<float>>(to, from, count, reduction, cached);
    case Dtype::fp64:
      return reduce_of<PlainCodec<double>>(to, from, count, reduction, cached);
    default:
      throw RunError("there is no reduction of {}", name_of(reduction.dtype));
  }
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(weighted_sum);
HWY_EXPORT(reduce);

void weighted_sum(std::byte* out, std::span<const std::byte* const> rows, const float* weights,
                  std::size_t count, Dtype dtype, Stores stores,
                  std::span<const std::byte* const> upcoming) {
  HWY_DYNAMIC_DISPATCH(weighted_sum)(out, rows, weights, count, dtype, stores, upcoming);
}

void reduce(std::span<std::byte* const> destinations, std::span<const std::byte* const> sources,
            std::size_t count, const Reduction& reduction, Stores stores) {
  HWY_DYNAMIC_DISPATCH(reduce)(destinations, sources, count, reduction, stores);
}

}  // namespace moebench::cpu
#endif
