#include <cmath>
#include <limits>
#include <numeric>

#include "base/blocks.hpp"
#include "base/cast.hpp"
#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "base/options.hpp"
#include "base/statistics.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

std::vector<double> one_to(std::size_t last) {
  std::vector<double> values(last);
  std::iota(values.rbegin(), values.rend(), 1.0);
  return values;
}

TEST(Statistics, FollowsTheStatedDefinitions) {
  const Distribution values(std::vector<double>{9, 2, 4, 4, 4, 5, no_value, 5, 7});
  EXPECT_EQ(values.size(), 8U);
  EXPECT_EQ(values.median(), 4.5);
  EXPECT_EQ(values.min(), 2);
  EXPECT_DOUBLE_EQ(values.cv_percent(), 40);
  EXPECT_EQ(Distribution(one_to(20)).percentile(95), 19);
  EXPECT_EQ(Distribution(one_to(21)).percentile(95), 20);
  EXPECT_DOUBLE_EQ(geometric_mean(std::vector<double>{2, 8}), 4);
  EXPECT_TRUE(std::isnan(Distribution({}).median()));
}

TEST(Statistics, MedianIntervalMatchesBinomialTables) {
  EXPECT_TRUE(std::isnan(Distribution(one_to(5)).median_interval().low));
  for (const auto& [count, low] : {std::pair{6, 1}, {7, 1}, {10, 2}, {100, 40}, {10000, 4902}}) {
    const Interval interval = Distribution(one_to(count)).median_interval();
    EXPECT_EQ(interval.low, low);
    EXPECT_EQ(interval.high, count + 1 - low);
  }
}

TEST(Blocks, CoverEveryItemOnceAndEvenly) {
  for (const auto& [items, owners] : {std::pair{60U, 7U}, {3U, 8U}, {256U, 8U}}) {
    const Blocks blocks(items, owners);
    EXPECT_EQ(blocks.first(owners), items);
    EXPECT_LE(blocks.size(0) - blocks.size(owners - 1), 1U);
    for (std::size_t item = 0; item < items; ++item) {
      const std::size_t owner = blocks.owner(item);
      EXPECT_LT(item - blocks.first(owner), blocks.size(owner));
    }
  }
}

TEST(Cast, RefusesWhatDoesNotFit) {
  EXPECT_EQ(narrow<int>(std::size_t{7}), 7);
  EXPECT_THROW(narrow<int>(std::size_t{1} << 31U), RunError);
  EXPECT_THROW(narrow<std::size_t>(-1), RunError);
}

/// Every finite code has its textbook value, survives a round trip, and ties go to the even code.
template <class Bits>
void expect_exact(float (*widen)(Bits), Bits (*shorten)(float), int mantissa, int bias, int last) {
  const int sign = 1 << (8 * sizeof(Bits) - 1);
  for (int code = 0; code <= last; ++code) {
    const int exponent = code >> mantissa;
    const int digits = code % (1 << mantissa) + (exponent > 0 ? 1 << mantissa : 0);
    const float value = widen(static_cast<Bits>(code));
    ASSERT_EQ(value, std::ldexp(digits, std::max(exponent, 1) - bias - mantissa)) << code;
    ASSERT_EQ(widen(static_cast<Bits>(code + sign)), -value);
    ASSERT_EQ(shorten(value), code);
    ASSERT_EQ(shorten(-value), code + sign);
    if (code == last) break;
    const float tie = std::midpoint(value, widen(static_cast<Bits>(code + 1)));
    ASSERT_EQ(shorten(tie), code + code % 2);
    ASSERT_EQ(shorten(std::nextafter(tie, 0.0F)), code);
    ASSERT_EQ(shorten(std::nextafter(tie, INFINITY)), code + 1);
  }
  EXPECT_TRUE(std::isnan(widen(shorten(std::numeric_limits<float>::quiet_NaN()))));
}

TEST(Minifloat, Bf16) { expect_exact(from_bf16, to_bf16, 7, 127, 0x7f7f); }

TEST(Minifloat, Fp16) {
  expect_exact(from_fp16, to_fp16, 10, 15, 0x7bff);
  EXPECT_EQ(from_fp16(to_fp16(65520)), INFINITY);
}

TEST(Minifloat, Fp8) {
  expect_exact(from_fp8, to_fp8, 3, 7, 0x7e);
  EXPECT_TRUE(std::isnan(from_fp8(0x7f)));
  EXPECT_TRUE(std::isnan(from_fp8(0xff)));
  EXPECT_EQ(from_fp8(to_fp8(1e9F)), 448);
  EXPECT_EQ(from_fp8(to_fp8(-INFINITY)), -448);
}

TEST(Dtype, ElementsRoundTripAndDescribeThemselves) {
  std::array<std::byte, 16> data{};
  for (const Dtype dtype : values_in(dtype_names)) {
    data = {};
    store_element(dtype, data.data(), 1, 6);
    EXPECT_EQ(load_element(dtype, data.data(), 1), 6) << name_of(dtype);
  }
  store_element(Dtype::bf16, data.data(), 0, 12);
  EXPECT_EQ(describe_element(Dtype::bf16, data.data(), 0), "12 (0x4140)");
}

TEST(Units, CountsTakeSuffixesListsAndRanges) {
  EXPECT_THAT(parse_counts("8:40, 1k,2MiB,1G,16", "--x", 1, gib),
              ElementsAre(8, 16, 32, 1024, 2 * mib, gib));
  EXPECT_THAT(refusal([] { parse_counts("64M:8", "--sizes", 1, gib); }),
              AllOf(HasSubstr("--sizes"), HasSubstr("reversed"), HasSubstr("8:64M")));
  for (const char* bad : {"0", "-4", "", "1.5", "8x", "2G", "99999999999999999999", "1:2:4", "K"}) {
    EXPECT_THAT(refusal([&] { parse_counts(bad, "--x", 1, gib); }), HasSubstr("--x")) << bad;
  }
}

TEST(Units, RatesTellBytesFromBits) {
  EXPECT_EQ(parse_rate("200GB/s", "--x"), 200e9);
  EXPECT_EQ(parse_rate("400 Gb/s", "--x"), 50e9);
  for (const char* bad : {"200", "0GB/s", "-1GB/s", "GB/s", "200gb/s"}) {
    EXPECT_THAT(refusal([&] { parse_rate(bad, "--x"); }), HasSubstr("200GB/s"));
  }
}

TEST(Units, TimesAndSizes) {
  EXPECT_EQ(parse_seconds("250ms", "--x"), 0.25);
  EXPECT_EQ(parse_seconds("1e-2", "--x"), 0.01);
  EXPECT_THAT(refusal([] { parse_seconds("nan", "--x"); }), HasSubstr("positive time"));
  EXPECT_EQ(format_bytes(3 * mib / 2), "1.5 MiB");
  EXPECT_EQ(format_us(12345), "12.3 ms");
  EXPECT_EQ(format_ranges(std::vector{0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
}

TEST(Options, GivenValuesReplaceFallbacks) {
  const std::vector<Option> options{{"--list", "LIST", "", "1,2"}, {"--flag", "", "", ""}};
  Arguments arguments(options);
  EXPECT_THAT(arguments.list("--list"), ElementsAre("1", "2"));
  EXPECT_FALSE(arguments.given("--flag"));
  arguments.add("--list", "4, 8").add("--list", "4,16").add("--flag");
  EXPECT_THAT(arguments.counts("--list", 1, 99), ElementsAre(4, 8, 16));
  EXPECT_TRUE(arguments.given("--flag"));
  EXPECT_THAT(refusal([&] { arguments.add("--list", "").list("--list"); }), HasSubstr("empty"));
}

TEST(Names, IgnoreCaseAndListTheChoices) {
  EXPECT_EQ(name_of(parse_name(dtype_names, "Half", "--dtype")), "fp16");
  EXPECT_THAT(refusal([] { parse_name(dtype_names, "quad", "--dtype"); }), HasSubstr("bf16, fp32"));
}

}  // namespace
}  // namespace moebench::test
