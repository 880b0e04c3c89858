#include "sim/nccl/reduction.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "base/minifloat.hpp"

namespace moebench::sim {
namespace {

template <class Type>
struct Plain {
  using Stored = Type;
  static Type load(Type value) { return value; }
  static Type store(Type value) { return value; }
};

template <class Bits, float (*Widen)(Bits), Bits (*Narrow)(float)>
struct Minifloat {
  using Stored = Bits;
  static float load(Bits bits) { return Widen(bits); }
  static Bits store(float value) { return Narrow(value); }
};

template <class Action>
void with_codec(ncclDataType_t type, Action action) {
  if (type == ncclInt8) action(Plain<std::int8_t>());
  if (type == ncclUint8) action(Plain<std::uint8_t>());
  if (type == ncclInt32) action(Plain<std::int32_t>());
  if (type == ncclUint32) action(Plain<std::uint32_t>());
  if (type == ncclInt64) action(Plain<std::int64_t>());
  if (type == ncclUint64) action(Plain<std::uint64_t>());
  if (type == ncclFloat32) action(Plain<float>());
  if (type == ncclFloat64) action(Plain<double>());
  if (type == ncclFloat16) action(Minifloat<std::uint16_t, from_fp16, to_fp16>());
  if (type == ncclBfloat16) action(Minifloat<std::uint16_t, from_bf16, to_bf16>());
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 24, 0)
  if (type == ncclFloat8e4m3) action(Minifloat<std::uint8_t, from_fp8, to_fp8>());
#endif
}

template <class Value>
Value combine(Value a, Value b, ncclRedOp_t redop) {
  if (redop == ncclMin) return std::min(a, b);
  if (redop == ncclMax) return std::max(a, b);
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<Value>, std::uint64_t, Value>;
  const auto x = static_cast<Wide>(+a);
  const auto y = static_cast<Wide>(+b);
  return static_cast<Value>(redop == ncclProd ? x * y : x + y);
}

template <class Codec>
void reduce_as(std::span<std::byte> out, const std::byte* parts, int ranks, ncclRedOp_t redop) {
  using Stored = typename Codec::Stored;
  using Value = decltype(Codec::load(Stored()));
  const auto rounded = [](Value value) { return Codec::load(Codec::store(value)); };
  const auto term = [&](int rank, std::size_t at) {
    Stored stored;
    std::memcpy(&stored, parts + rank * out.size() + at, sizeof stored);
    if constexpr (!std::is_integral_v<Value>) {
      if (redop == ncclAvg)
        return rounded(Codec::load(stored) * rounded(static_cast<Value>(1.0 / ranks)));
    }
    return Codec::load(stored);
  };
  for (std::size_t at = 0; at < out.size(); at += sizeof(Stored)) {
    // As on a ring, where the sum starts depends on the place in the buffer.
    const auto first = static_cast<int>(at * ranks / out.size());
    Value total = term(first, at);
    for (int step = 1; step < ranks; ++step)
      total = rounded(combine(total, term((first + step) % ranks, at), redop));
    if (std::is_integral_v<Value> && redop == ncclAvg) total /= static_cast<Value>(ranks);
    const Stored result = Codec::store(total);
    std::memcpy(&out[at], &result, sizeof result);
  }
}

}  // namespace

std::size_t element_bytes(ncclDataType_t type) {
  std::size_t bytes = 0;
  with_codec(type, [&]<class Codec>(Codec) { bytes = sizeof(typename Codec::Stored); });
  return bytes;
}

void reduce_parts(std::span<std::byte> out, const std::byte* parts, int ranks, ncclDataType_t type,
                  ncclRedOp_t redop) {
  with_codec(type, [&]<class Codec>(Codec) { reduce_as<Codec>(out, parts, ranks, redop); });
}

}  // namespace moebench::sim
