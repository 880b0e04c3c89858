#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "base/names.hpp"
#include "moebench/types.hpp"

namespace moebench {

inline constexpr auto dtype_names = std::to_array<Name<Dtype>>({
    {Dtype::int8, "int8"},    {Dtype::uint8, "uint8"},  {Dtype::int32, "int32"},
    {Dtype::int64, "int64"},  {Dtype::fp8, "fp8"},      {Dtype::fp16, "fp16"},
    {Dtype::bf16, "bf16"},    {Dtype::fp32, "fp32"},    {Dtype::fp64, "fp64"},
    {Dtype::int8, "char"},    {Dtype::int32, "int"},    {Dtype::fp8, "f8e4m3"},
    {Dtype::fp16, "half"},    {Dtype::fp16, "float16"}, {Dtype::bf16, "bfloat16"},
    {Dtype::fp32, "float"},   {Dtype::fp32, "float32"}, {Dtype::fp64, "double"},
    {Dtype::fp64, "float64"}, {Dtype::mxfp8, "mxfp8"},  {Dtype::mxfp4, "mxfp4"},
    {Dtype::nvfp4, "nvfp4"},
});

inline std::string name_of(Dtype dtype) { return name_in(dtype_names, dtype); }

inline constexpr auto redop_names = std::to_array<Name<Redop>>({{Redop::sum, "sum"},
                                                                {Redop::prod, "prod"},
                                                                {Redop::min, "min"},
                                                                {Redop::max, "max"},
                                                                {Redop::avg, "avg"}});

// Slow scalar access, for references and messages. A block format's elements are its codes.
double load_element(Dtype dtype, const std::byte* data, std::size_t index);
/// Rounds to nearest even.
void store_element(Dtype dtype, std::byte* data, std::size_t index, double value);
/// "12 (0x4140)": the bits show differences that the value hides.
std::string describe_element(Dtype dtype, const std::byte* data, std::size_t index);

}  // namespace moebench
