#include "kernels/cuda/patterns.hpp"

#include "cases.hpp"
#include "kernels/cuda/rows.hpp"
#include "reference.hpp"

namespace moebench::testing {
namespace {

using SweepCall = std::function<cudaError_t(const cuda::Sweep&)>;

std::uint64_t first_wrong(const Memory& data, const SweepCall& sweep) {
  const Memory result(std::vector{cuda::nothing_wrong});
  ok(sweep(cuda::checking(data.data(), result.data<std::uint64_t>(), blocks_each(1))));
  return result.get<std::uint64_t>()[0];
}

/// Fills, and shows that the check passes that and finds the first of any changed bytes.
Bytes fill_and_check(std::size_t bytes, std::size_t skew, const SweepCall& sweep) {
  const Memory data(bytes, skew);
  ok(sweep(cuda::filling(data.data(), blocks_each(1))));
  Bytes filled = data.get();
  require(first_wrong(data, sweep) == cuda::nothing_wrong, "right data failed its check");
  Bytes changed = filled;
  for (std::size_t end = bytes; end > 0; end /= 7) {
    changed[end - 1] ^= static_cast<std::byte>(1U << end % 8);
    data.put(changed);
    require(first_wrong(data, sweep) == end - 1, "byte " + std::to_string(end - 1) + " was missed");
  }
  return filled;
}

KERNEL_CASE(patterns_of_words) {
  for (const std::size_t bytes : {0, 1, 18, 2048, 70001}) {
    Bytes expected;
    for (std::uint32_t i = 0; i < bytes; ++i) {
      expected.push_back(static_cast<std::byte>(pattern_word(99, i / 4) >> (i % 4 * 8)));
    }
    for (const std::size_t skew : {0, 3, 4}) {
      const Bytes found = fill_and_check(bytes, skew, [&](const cuda::Sweep& sweep) {
        return cuda::sweep_pattern(nullptr, sweep, bytes, 99);
      });
      require_equal(found, expected, "words");
    }
  }
}

KERNEL_CASE(patterns_that_repeat) {
  Random random(1);
  for (const std::size_t period_bytes : {1, 6, 48, 1021, 9000}) {
    const Bytes period = random_bytes(random, period_bytes);
    const Memory on_device(period);
    Bytes expected;
    while (expected.size() < 5003) expected.push_back(period[expected.size() % period_bytes]);
    const Bytes found = fill_and_check(expected.size(), 0, [&](const cuda::Sweep& sweep) {
      return cuda::sweep_repeating(nullptr, sweep, expected.size(), on_device.data(), period_bytes);
    });
    require_equal(found, expected, "periods of " + std::to_string(period_bytes));
  }
}

KERNEL_CASE(patterns_of_rows_agree_with_the_cast_and_the_sum) {
  // One token, as it is and from two experts whose weights are 2 and 1.
  const std::vector<RowPattern> rows{{0xabcdef1, 0}, {0xabcdef1, 0x1234f00d}, {0xabcdef1, 0xbad0}};
  SumPattern sum{.key = rows[0].key};
  for (std::size_t i = 0; i < sign_period; ++i) {
    sum.factors[i] =
        static_cast<std::int8_t>(3 - 4 * (rows[1].signs >> i & 1U) - 2 * (rows[2].signs >> i & 1U));
  }
  const Memory row_patterns(rows), sum_pattern(std::vector{sum});
  const Memory places(std::vector{1, 2}), weights(std::vector{2.0F, 1.0F});
  for (const Dtype dtype : {Dtype::fp8, Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32,
                            Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
    const MoeShape shape{.hidden = 1157, .topk = 2, .dtype = dtype};
    const std::size_t row_bytes = shape.value_row_bytes();
    const Bytes values = fill_and_check(3 * row_bytes, 0, [&](const cuda::Sweep& sweep) {
      return cuda::sweep_rows(nullptr, sweep, shape, row_patterns.data<RowPattern>(), 3);
    });
    const Bytes sent = fill_and_check(shape.dispatch_row_bytes(), 0, [&](const cuda::Sweep& sweep) {
      return cuda::sweep_dispatched(nullptr, sweep, shape, row_patterns.data<RowPattern>() + 1, 1);
    });
    require_equal(sent, dispatched(slice(values, 0, row_bytes), shape), describe(shape));

    const Bytes expected = fill_and_check(row_bytes, 0, [&](const cuda::Sweep& sweep) {
      return cuda::sweep_sums(nullptr, sweep, shape, sum_pattern.data<SumPattern>(), 1);
    });
    const Memory outputs(values), result(row_bytes);
    ok(cuda::sum_rows(nullptr, result.data(), outputs.data(), {places.data<std::int32_t>(), 1, 2},
                      weights.data<float>(), shape, 1));
    require_equal(result.get(), expected, "the sum, " + describe(shape));
  }
}

}  // namespace
}  // namespace moebench::testing
