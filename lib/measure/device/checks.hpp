#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/dtype.hpp"
#include "base/pattern.hpp"
#include "base/shape.hpp"

namespace moebench {

/// The first wrong element of a buffer.
struct Difference {
  std::size_t row = 0;  ///< 0 for a buffer without rows.
  std::size_t element = 0;
  std::string expected;
  std::string found;
};

using Verdict = std::optional<Difference>;

/// Makes and checks test data where it lives. Data is device memory, patterns are host memory, and
/// each call has finished when it returns.
class Checks {
 public:
  virtual ~Checks() = default;

  virtual void fill_pattern(std::span<std::byte> data, std::uint32_t key) = 0;
  /// `dtype` only says how to name a wrong element.
  virtual Verdict check_pattern(std::span<const std::byte> data, std::uint32_t key,
                                Dtype dtype) = 0;

  /// `period` over and over.
  virtual void fill_repeating(std::span<std::byte> data, std::span<const std::byte> period) = 0;
  virtual Verdict check_repeating(std::span<const std::byte> data,
                                  std::span<const std::byte> period, Dtype dtype) = 0;

  virtual void fill_rows(std::byte* rows, const MoeShape& shape,
                         std::span<const RowPattern> patterns) = 0;
  virtual Verdict check_rows(const std::byte* rows, const MoeShape& shape,
                             std::span<const RowPattern> patterns) = 0;
  /// Checks dispatched rows and writes the experts' outputs. Those are right even where a row was
  /// wrong, so that combine is judged on its own.
  virtual Verdict check_and_transform(const std::byte* rows, std::byte* outputs,
                                      const MoeShape& shape,
                                      std::span<const RowPattern> patterns) = 0;
  virtual Verdict check_sums(const std::byte* sums, const MoeShape& shape,
                             std::span<const SumPattern> patterns) = 0;
  virtual void fill_sums(std::byte* sums, const MoeShape& shape,
                         std::span<const SumPattern> patterns) = 0;
};

}  // namespace moebench
