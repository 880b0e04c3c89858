#pragma once

#include <cstddef>
#include <span>

#include "base/dtype.hpp"

// Kernels on rows whose lines may lie in another core's cache. Each asks for the lines well before
// it needs them, and towards its end for those of the `next` call.
namespace moebench::cpu {

struct RowCopy {
  const std::byte* source = nullptr;
  std::span<std::byte* const> destinations;
};

/// Copies each line of the source to all destinations, with cached stores. Any alignment.
void copy_by_lines(const RowCopy& copy, const RowCopy& next, std::size_t bytes);

/// The terms of a sum: weighted rows, and partial sums.
struct RowSum {
  std::span<const std::byte* const> rows;
  const float* weights = nullptr;
  std::span<const std::byte* const> partials;
};

/// As weighted_sum() with cached stores. If `partial`, the result stays in FP32, in an order that
/// only this function knows, and that differs between SIMD targets.
void sum_terms(std::byte* out, bool partial, const RowSum& sum, const RowSum& next,
               std::size_t count, Dtype dtype);

}  // namespace moebench::cpu
