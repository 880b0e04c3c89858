#include "reference.hpp"

#include <cmath>
#include <cstring>

#include "base/minifloat.hpp"
#include "cases.hpp"
#include "support/block_formats.hpp"

namespace moebench::testing {
namespace {

template <class T>
T read(const std::byte* data, std::size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

template <class T>
void push(Bytes& to, T value) {
  to.resize(to.size() + sizeof value);
  std::memcpy(&to[to.size() - sizeof value], &value, sizeof value);
}

double value_at(Dtype dtype, const std::byte* data, std::size_t index) {
  if (dtype == Dtype::bf16) return from_bf16(read<std::uint16_t>(data, index));
  if (dtype == Dtype::fp16) return from_fp16(read<std::uint16_t>(data, index));
  if (dtype == Dtype::int32) return read<std::int32_t>(data, index);
  return dtype == Dtype::fp32 ? read<float>(data, index) : read<double>(data, index);
}

void push_value(Bytes& to, Dtype dtype, double value) {
  const auto single = static_cast<float>(value);
  if (dtype == Dtype::bf16) return push(to, to_bf16(single));
  if (dtype == Dtype::fp16) return push(to, to_fp16(single));
  if (dtype == Dtype::int32) return push(to, to_int32(1000 * single));
  return dtype == Dtype::fp32 ? push(to, single) : push(to, value);
}

/// `Wrapping` is the type that sums and products are made in.
template <class Wrapping, class T>
T apply(Redop op, T a, T b) {
  if (op == Redop::min) return std::min(a, b);
  if (op == Redop::max) return std::max(a, b);
  const auto x = static_cast<Wrapping>(+a);
  const auto y = static_cast<Wrapping>(+b);
  return static_cast<T>(op == Redop::prod ? x * y : x + y);
}

template <class T>
Bytes reduced_as(const std::vector<Bytes>& sources, Dtype dtype, Redop op) {
  Bytes result;
  for (std::size_t i = 0; i < sources[0].size() / size_of(dtype); ++i) {
    T total{};
    for (const Bytes& source : sources) {
      const bool first = &source == sources.data();
      if constexpr (std::is_integral_v<T>) {
        const T value = read<T>(source.data(), i);
        total = first ? value : apply<std::uint64_t>(op, total, value);
      } else {
        const auto value = static_cast<T>(value_at(dtype, source.data(), i));
        total = first ? value : apply<T>(op, total, value);
      }
    }
    if constexpr (std::is_integral_v<T>) {
      push(result, total);
    } else {
      push_value(result, dtype, op == Redop::avg ? total / static_cast<T>(sources.size()) : total);
    }
  }
  return result;
}

}  // namespace

Bytes random_bytes(Random& random, std::size_t bytes) {
  Bytes data(bytes);
  for (std::byte& byte : data) byte = static_cast<std::byte>(random.next());
  return data;
}

Bytes random_values(Random& random, Dtype dtype, std::size_t count) {
  Bytes data;
  for (std::size_t i = 0; i < count; ++i) {
    push_value(data, dtype, std::ldexp(random.unit() - 0.5, 4 - static_cast<int>(random.below(8))));
  }
  return data;
}

Bytes slice(const Bytes& bytes, std::size_t first, std::size_t count) {
  return {bytes.data() + first, bytes.data() + first + count};
}

void append(Bytes& to, const Bytes& more) { to.insert(to.end(), more.begin(), more.end()); }

Bytes dispatched(const Bytes& tokens, const MoeShape& shape) {
  Bytes rows;
  for (std::size_t at = 0; at < tokens.size(); at += shape.value_row_bytes())
    append(rows, reference::as_dispatched(&tokens[at], shape));
  return rows;
}

Bytes reduced(const std::vector<Bytes>& sources, Dtype dtype, Redop op) {
  if (dtype == Dtype::int8) return reduced_as<std::int8_t>(sources, dtype, op);
  if (dtype == Dtype::uint8) return reduced_as<std::uint8_t>(sources, dtype, op);
  if (dtype == Dtype::int32) return reduced_as<std::int32_t>(sources, dtype, op);
  if (dtype == Dtype::int64) return reduced_as<std::int64_t>(sources, dtype, op);
  if (dtype == Dtype::fp64) return reduced_as<double>(sources, dtype, op);
  return reduced_as<float>(sources, dtype, op);
}

void require_sum(const std::byte* found, std::span<const Term> terms, const MoeShape& shape,
                 bool partial_sums, const std::string& what) {
  const Dtype dtype = shape.value_dtype();
  const auto count = static_cast<double>(terms.size());
  // Half a unit in the last place: relative, and at least.
  const double relative = dtype == Dtype::bf16 ? 0x1p-8 : dtype == Dtype::fp16 ? 0x1p-11 : 0x1p-24;
  const double least = dtype == Dtype::int32 ? 0.5 : dtype == Dtype::fp16 ? 0x1p-25 : 0;
  for (std::size_t i = 0; i < shape.hidden; ++i) {
    double exact = 0;
    double magnitude = 0;
    for (const Term& term : terms) {
      const double product = term.weight * value_at(dtype, term.row, i);
      exact += product;
      magnitude += std::abs(product);
    }
    const double before_rounding = (count + 1) * 0x1p-23 * magnitude +
                                   (partial_sums ? relative * magnitude + least * count : 0);
    const double tolerance =
        before_rounding + relative * (std::abs(exact) + before_rounding) + least;
    const double value = value_at(dtype, found, i);
    if (std::abs(value - exact) <= tolerance) continue;
    throw Wrong(what + ": element " + std::to_string(i) + " is " + std::to_string(value) +
                ", not " + std::to_string(exact));
  }
}

std::string describe(const MoeShape& shape) {
  return "hidden " + std::to_string(shape.hidden) + ", top-" + std::to_string(shape.topk) +
         ", type " + std::to_string(static_cast<int>(shape.dtype));
}

}  // namespace moebench::testing
