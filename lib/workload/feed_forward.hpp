#pragma once

#include <cstddef>

#include "base/names.hpp"

namespace moebench {

enum class WeightFormat { bf16, fp16, fp32, fp8, int8, mxfp8, mxfp4, nvfp4, int4 };

inline constexpr auto weight_format_names =
    std::to_array<Name<WeightFormat>>({{WeightFormat::bf16, "bf16"},
                                       {WeightFormat::fp16, "fp16"},
                                       {WeightFormat::fp32, "fp32"},
                                       {WeightFormat::fp8, "fp8"},
                                       {WeightFormat::int8, "int8"},
                                       {WeightFormat::mxfp8, "mxfp8"},
                                       {WeightFormat::mxfp4, "mxfp4"},
                                       {WeightFormat::nvfp4, "nvfp4"},
                                       {WeightFormat::int4, "int4"},
                                       {WeightFormat::bf16, "bfloat16"},
                                       {WeightFormat::fp16, "float16"},
                                       {WeightFormat::fp32, "float32"},
                                       {WeightFormat::mxfp4, "fp4"}});

/// Of one weight, with its share of a scale where that is above a thousandth.
constexpr double bytes_of(WeightFormat format) {
  constexpr std::array bytes{2.0, 2.0, 4.0, 1.0, 1.0, 33.0 / 32, 17.0 / 32, 9.0 / 16, 9.0 / 16};
  return bytes.at(static_cast<std::size_t>(format));
}

/// A model's experts, as `layer` and `plan` need them.
struct FeedForward {
  /// An expert's inner width; 0 if the model does not say.
  std::size_t intermediate = 0;
  /// The work that every token also gets on its own rank, in experts of that width.
  std::size_t shared_experts = 0;
  /// The layers that have routed experts; 0 if the model does not say.
  std::size_t layers = 0;
  WeightFormat format = WeightFormat::bf16;
  /// Up and down, and in most models a gate.
  std::size_t matrices = 3;

  /// Of one expert in one layer.
  double weights(std::size_t hidden) const {
    return static_cast<double>(matrices * hidden * intermediate);
  }
};

class ModelConfig;

/// Refuses nothing, since most commands need none of it.
FeedForward read_feed_forward(const ModelConfig& config, std::size_t row_width);

}  // namespace moebench
