#include "cases.hpp"
#include "kernels/cpu/patterns.hpp"
#include "kernels/cuda/patterns.hpp"
#include "reference.hpp"

namespace moebench::testing {
namespace {

KERNEL_CASE(patterns_have_the_bits_of_the_host_kernels) {
  constexpr std::size_t count = 3;
  Random random(1);
  std::vector<RowPattern> rows(count);
  std::vector<SumPattern> sums(count);
  for (std::size_t i = 0; i < count; ++i) {
    rows[i] = {random.below(1ULL << 32U), random.below(1ULL << 32U)};
    sums[i].key = rows[i].key;
    for (std::int8_t& factor : sums[i].factors) {
      factor = static_cast<std::int8_t>(random.below(2 * weight_budget + 1) - weight_budget);
    }
  }
  const Memory row_patterns(rows), sum_patterns(sums);
  for (const Dtype dtype : {Dtype::fp8, Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32,
                            Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
    for (const std::size_t hidden : {1, 22, 131, 2880, 7168}) {
      const MoeShape shape{.hidden = hidden, .dtype = dtype};
      const auto compare = [&](std::size_t row_bytes, auto sweep, auto* patterns, auto fill) {
        Bytes expected(count * row_bytes);
        for (std::size_t i = 0; i < count; ++i) fill(&expected[i * row_bytes], i);
        const Memory found(expected.size());
        ok(sweep(nullptr, cuda::filling(found.data(), blocks_each(1)), shape, patterns, count));
        require_equal(found.get(), expected, describe(shape));
      };
      compare(shape.value_row_bytes(), cuda::sweep_rows, row_patterns.data<RowPattern>(),
              [&](std::byte* row, std::size_t i) { cpu::fill_row(row, shape, rows[i]); });
      compare(
          shape.dispatch_row_bytes(), cuda::sweep_dispatched, row_patterns.data<RowPattern>(),
          [&](std::byte* row, std::size_t i) { cpu::fill_dispatched(row, shape, rows[i].key); });
      compare(shape.value_row_bytes(), cuda::sweep_sums, sum_patterns.data<SumPattern>(),
              [&](std::byte* row, std::size_t i) { cpu::fill_sum(row, shape, sums[i]); });
    }
  }
}

}  // namespace
}  // namespace moebench::testing
