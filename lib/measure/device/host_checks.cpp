#include <algorithm>
#include <cstring>
#include <vector>

#include "base/block_scales.hpp"
#include "kernels/cpu/patterns.hpp"
#include "measure/device/host_device.hpp"

namespace moebench {
namespace {

using Bytes = std::span<const std::byte>;

/// The first element from byte `from` on at which `found` is not `expected`, if there is one.
Verdict locate(Bytes expected, const std::byte* found, Dtype dtype, std::size_t from = 0) {
  if (std::memcmp(expected.data() + from, found + from, expected.size() - from) == 0) return {};
  while (from + 1 < expected.size() && expected[from] == found[from]) ++from;
  const std::size_t element = from / size_of(dtype);
  return Difference{.element = element,
                    .expected = describe_element(dtype, expected.data(), element),
                    .found = describe_element(dtype, found, element)};
}

std::string describe_scale(Dtype dtype, const std::byte* scales, std::size_t block) {
  if (dtype == Dtype::fp8) return describe_element(Dtype::fp32, scales, block);
  return fmt::format("{:.9g} (0x{:02x})", block_scale(dtype, scales, block, 1),
                     static_cast<unsigned>(scales[block]));
}

/// A wrong scale is reported at the first element of its block.
Difference locate_in_row(Bytes expected, const std::byte* found, const MoeShape& shape, Dtype dtype,
                         std::size_t from) {
  if (!is_block_format(dtype)) {
    return locate(expected, found, dtype, from).value_or(unsteady(from / size_of(dtype)));
  }
  const Verdict wrong = locate(expected, found, Dtype::uint8);
  if (!wrong) return unsteady(0);
  const std::size_t at = wrong->element;
  const std::size_t scales = shape.scales_offset();
  const BlockFormat format = block_format(dtype);
  if (at >= scales) {
    const std::size_t block = (at - scales) / format.scale_bytes;
    return {.element = block * format.block,
            .expected = "the scale " + describe_scale(dtype, &expected[scales], block),
            .found = describe_scale(dtype, found + scales, block)};
  }
  const bool second = is_fp4(dtype) && ((expected[at] ^ found[at]) & std::byte{0xf}) == std::byte{};
  const std::size_t element = at * format.codes_per_byte + (second ? 1 : 0);
  return {.element = element,
          .expected = describe_element(dtype, expected.data(), element),
          .found = describe_element(dtype, found, element)};
}

class HostChecks final : public Checks {
 public:
  void fill_pattern(std::span<std::byte> data, std::uint32_t key) override {
    cpu::fill_pattern(data, key);
  }

  Verdict check_pattern(Bytes data, std::uint32_t key, Dtype dtype) override {
    std::size_t good = cpu::check_pattern(data, key);
    if (good == data.size()) return {};
    good -= good % 8;
    scratch_.resize(std::min<std::size_t>(data.size() - good, 128));
    cpu::fill_pattern(scratch_, key + static_cast<std::uint32_t>(good / 4) * pattern_step);
    Difference difference = locate(scratch_, data.data() + good, dtype).value_or(unsteady(0));
    difference.element += good / size_of(dtype);
    return difference;
  }

  void fill_repeating(std::span<std::byte> data, Bytes period) override {
    for (std::size_t at = 0; at < data.size(); at += period.size()) {
      std::memcpy(data.data() + at, period.data(), std::min(period.size(), data.size() - at));
    }
  }

  Verdict check_repeating(Bytes data, Bytes period, Dtype dtype) override {
    for (std::size_t at = 0; at < data.size(); at += period.size()) {
      const Bytes expected = period.first(std::min(period.size(), data.size() - at));
      if (Verdict verdict = locate(expected, data.data() + at, dtype)) {
        verdict->element += at / size_of(dtype);
        return verdict;
      }
    }
    return {};
  }

  void fill_rows(std::byte* rows, const MoeShape& shape,
                 std::span<const RowPattern> patterns) override {
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      cpu::fill_row(rows + i * shape.value_row_bytes(), shape, patterns[i]);
    }
  }

  Verdict check_rows(const std::byte* rows, const MoeShape& shape,
                     std::span<const RowPattern> patterns) override {
    scratch_.resize(shape.value_row_bytes());
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      const std::byte* row = rows + i * scratch_.size();
      const std::size_t good = cpu::check_row(row, shape, patterns[i]);
      if (good == scratch_.size()) continue;
      cpu::fill_row(scratch_.data(), shape, patterns[i]);
      Difference difference = locate_in_row(scratch_, row, shape, shape.value_dtype(), good);
      difference.row = i;
      return difference;
    }
    return {};
  }

  Verdict check_and_transform(const std::byte* rows, std::byte* outputs, const MoeShape& shape,
                              std::span<const RowPattern> patterns) override {
    scratch_.resize(shape.dispatch_row_bytes());
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      const std::byte* row = rows + i * scratch_.size();
      std::byte* output = outputs + i * shape.value_row_bytes();
      const std::size_t good = cpu::check_and_transform(row, output, shape, patterns[i]);
      if (good == scratch_.size()) continue;
      cpu::fill_dispatched(scratch_.data(), shape, patterns[i].key);
      Difference difference = locate_in_row(scratch_, row, shape, shape.dtype, good);
      difference.row = i;
      fill_rows(output, shape, patterns.subspan(i));
      return difference;
    }
    return {};
  }

  void fill_sums(std::byte* sums, const MoeShape& shape,
                 std::span<const SumPattern> patterns) override {
    for (std::size_t i = 0; i < patterns.size(); ++i)
      cpu::fill_sum(sums + i * shape.value_row_bytes(), shape, patterns[i]);
  }

  Verdict check_sums(const std::byte* sums, const MoeShape& shape,
                     std::span<const SumPattern> patterns) override {
    scratch_.resize(shape.value_row_bytes());
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      cpu::fill_sum(scratch_.data(), shape, patterns[i]);
      if (Verdict verdict = locate(scratch_, sums + i * scratch_.size(), shape.value_dtype())) {
        verdict->row = i;
        return verdict;
      }
    }
    return {};
  }

 private:
  std::vector<std::byte> scratch_;
};

}  // namespace

Difference unsteady(std::size_t element) {
  return {.element = element,
          .expected = "a steady value",
          .found = "one that changed when read again"};
}

std::unique_ptr<Checks> make_host_checks() { return std::make_unique<HostChecks>(); }

}  // namespace moebench
