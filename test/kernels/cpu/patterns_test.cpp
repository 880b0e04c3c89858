#include "kernels/cpu/patterns.hpp"

#include <cstring>

#include "kernels/cpu/targets.hpp"
#include "support/fixtures.hpp"
#include "support/values.hpp"

namespace moebench::test {
namespace {

constexpr std::uint32_t key = 0x12345679;
constexpr std::uint32_t signs = 0xc0ffee01;

void for_each_shape(const std::function<void(const MoeShape&)>& test) {
  cpu::for_each_simd_target([&] {
    for (const Dtype dtype : {Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32, Dtype::fp8,
                              Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
      for (const std::size_t hidden : {1, 37, 389}) {
        SCOPED_TRACE(fmt::format("{} {} x {}", cpu::simd_target(), name_of(dtype), hidden));
        test({.hidden = hidden, .dtype = dtype});
      }
    }
  });
}

Bytes row_of(const MoeShape& shape, RowPattern pattern) {
  Bytes row(shape.value_row_bytes());
  cpu::fill_row(row.data(), shape, pattern);
  return row;
}

TEST(Patterns, StreamFollowsItsDefinitionAndAnyChangedBitIsFound) {
  cpu::for_each_simd_target([] {
    std::vector<std::uint32_t> words(51);
    for (std::uint32_t i = 0; i < words.size(); ++i) words[i] = pattern_word(key, i);
    Bytes data(203);
    cpu::fill_pattern(data, key);
    EXPECT_EQ(std::memcmp(data.data(), words.data(), data.size()), 0);
    EXPECT_EQ(cpu::check_pattern(data, key), data.size());
    for (std::size_t bit = 0; bit < 8 * data.size(); ++bit) {
      data[bit / 8] ^= std::byte{1} << (bit % 8);
      ASSERT_LE(cpu::check_pattern(data, key), bit / 8);
      data[bit / 8] ^= std::byte{1} << (bit % 8);
    }
  });
}

TEST(Patterns, TokensAreSmallIntegersThatExpertsNegate) {
  for_each_shape([](const MoeShape& shape) {
    const Bytes token = row_of(shape, {key, 0});
    const Bytes output = row_of(shape, {key, signs});
    for (std::size_t i = 0; i < shape.hidden; ++i) {
      const double value = load_element(shape.value_dtype(), token.data(), i);
      ASSERT_TRUE(value == std::round(value) && value != 0 && std::abs(value) <= 56) << value;
      ASSERT_EQ(load_element(shape.value_dtype(), output.data(), i),
                (signs >> (i % 32)) % 2 == 1 ? -value : value);
      for (std::size_t weight = 1; weight <= weight_budget && shape.dtype != Dtype::int32;
           ++weight) {
        const auto sum = static_cast<float>(value) * static_cast<float>(weight);
        ASSERT_EQ(from_bf16(to_bf16(sum)), sum) << "a partial sum must be exact";
      }
    }
    EXPECT_EQ(cpu::check_row(output.data(), shape, {key, signs}), output.size());
    EXPECT_EQ(cpu::check_row(token.data(), shape, {key, signs}), 0U);
  });
}

TEST(Patterns, DispatchedRowsAreTheTokensCastAndAnyChangedByteIsFound) {
  for_each_shape([](const MoeShape& shape) {
    Bytes row(shape.dispatch_row_bytes()), output(shape.value_row_bytes());
    cpu::fill_dispatched(row.data(), shape, key);
    EXPECT_TRUE(row == as_dispatched(row_of(shape, {key, 0}).data(), shape));
    EXPECT_EQ(cpu::check_and_transform(row.data(), output.data(), shape, {key, signs}), row.size());
    EXPECT_TRUE(output == row_of(shape, {key, signs}));
    for (std::size_t at = 0; at < row.size(); ++at) {
      row[at] ^= std::byte{1} << (at % 8);
      ASSERT_LE(cpu::check_and_transform(row.data(), output.data(), shape, {key, signs}), at);
      row[at] ^= std::byte{1} << (at % 8);
    }
  });
}

TEST(Patterns, SumsScaleEachPositionAndCancelToPlusZero) {
  for_each_shape([](const MoeShape& shape) {
    SumPattern pattern{key, {}};
    for (std::size_t i = 0; i < sign_period; ++i)
      pattern.factors.at(i) = static_cast<std::int8_t>(static_cast<int>(i % 5) * 18 - 36);
    const Bytes token = row_of(shape, {key, 0});
    Bytes found(token.size()), expected(token.size());
    for (std::size_t i = 0; i < shape.hidden; ++i) {
      store_element(
          shape.value_dtype(), expected.data(), i,
          load_element(shape.value_dtype(), token.data(), i) * pattern.factors.at(i % 32) + 0.0);
    }
    cpu::fill_sum(found.data(), shape, pattern);
    EXPECT_TRUE(found == expected);
  });
}

}  // namespace
}  // namespace moebench::test
