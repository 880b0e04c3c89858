#pragma once

#include <cstddef>
#include <span>

#include "base/dtype.hpp"
#include "kernels/cpu/copy.hpp"

namespace moebench::cpu {

/// `out` = the sum of `weights[i] * rows[i]`, accumulated in FP32 and rounded to nearest even;
/// zero if there are no rows. For bf16, fp16, fp32 and int32. `upcoming` are the next call's rows,
/// which are fetched meanwhile.
void weighted_sum(std::byte* out, std::span<const std::byte* const> rows, const float* weights,
                  std::size_t count, Dtype dtype, Stores stores,
                  std::span<const std::byte* const> upcoming = {});

struct Reduction {
  Dtype dtype = Dtype::fp32;
  Redop op = Redop::sum;
  /// What `avg` divides the sum by.
  int divisor = 1;
};

/// Reduces `count` elements of the sources in their order, and writes the result to every
/// destination, which may also be a source. 16-bit floats accumulate in FP32; integers wrap.
void reduce(std::span<std::byte* const> destinations, std::span<const std::byte* const> sources,
            std::size_t count, const Reduction& reduction, Stores stores);

}  // namespace moebench::cpu
