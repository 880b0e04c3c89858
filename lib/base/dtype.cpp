#include "base/dtype.hpp"

#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/minifloat.hpp"

namespace moebench {
namespace {

template <class T>
T load(const std::byte* data, std::size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(std::byte* data, std::size_t index, T value) {
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

std::uint8_t load_nibble(const std::byte* data, std::size_t index) {
  return load<std::uint8_t>(data, index / 2) >> (index % 2 * 4) & 0xfU;
}

void store_nibble(std::byte* data, std::size_t index, std::uint8_t nibble) {
  data[index / 2] ^= static_cast<std::byte>((load_nibble(data, index) ^ nibble) << (index % 2 * 4));
}

}  // namespace

double load_element(Dtype dtype, const std::byte* data, std::size_t index) {
  switch (dtype) {
    case Dtype::int8:
      return load<std::int8_t>(data, index);
    case Dtype::uint8:
      return load<std::uint8_t>(data, index);
    case Dtype::int32:
      return load<std::int32_t>(data, index);
    case Dtype::int64:
      return static_cast<double>(load<std::int64_t>(data, index));
    case Dtype::fp8:
    case Dtype::mxfp8:
      return from_fp8(load<std::uint8_t>(data, index));
    case Dtype::mxfp4:
    case Dtype::nvfp4:
      return from_fp4(load_nibble(data, index));
    case Dtype::fp16:
      return from_fp16(load<std::uint16_t>(data, index));
    case Dtype::bf16:
      return from_bf16(load<std::uint16_t>(data, index));
    case Dtype::fp32:
      return load<float>(data, index);
    default:
      return load<double>(data, index);
  }
}

void store_element(Dtype dtype, std::byte* data, std::size_t index, double value) {
  const auto single = static_cast<float>(value);
  switch (dtype) {
    case Dtype::int8:
    case Dtype::uint8:
      return store(data, index, static_cast<std::uint8_t>(std::llrint(value)));
    case Dtype::int32:
      return store(data, index, static_cast<std::int32_t>(std::llrint(value)));
    case Dtype::int64:
      return store(data, index, static_cast<std::int64_t>(std::llrint(value)));
    case Dtype::fp8:
    case Dtype::mxfp8:
      return store(data, index, to_fp8(single));
    case Dtype::mxfp4:
    case Dtype::nvfp4:
      return store_nibble(data, index, to_fp4(single));
    case Dtype::fp16:
      return store(data, index, to_fp16(single));
    case Dtype::bf16:
      return store(data, index, to_bf16(single));
    case Dtype::fp32:
      return store(data, index, single);
    default:
      return store(data, index, value);
  }
}

std::string describe_element(Dtype dtype, const std::byte* data, std::size_t index) {
  if (is_fp4(dtype)) {
    return fmt::format("{} (0x{:x})", load_element(dtype, data, index), load_nibble(data, index));
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, data + index * size_of(dtype), size_of(dtype));
  return fmt::format("{:.9g} (0x{:0{}x})", load_element(dtype, data, index), bits,
                     2 * size_of(dtype));
}

}  // namespace moebench
