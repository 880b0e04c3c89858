#include <cstring>
#include <set>

#include "kernels/cpu/casts.hpp"
#include "kernels/cpu/probe.hpp"
#include "kernels/cpu/reduce.hpp"
#include "kernels/cpu/targets.hpp"
#include "kernels/portable/host.hpp"
#include "support/fixtures.hpp"
#include "support/values.hpp"

namespace moebench::test {
namespace {

using cpu::Stores;
constexpr std::array all_stores{Stores::cached, Stores::streaming, Stores::streaming_to_others};
constexpr std::array moe_dtypes{Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32};

void on_every_target(const std::function<void()>& test) {
  cpu::for_each_simd_target([&] {
    SCOPED_TRACE(cpu::simd_target());
    test();
  });
}

/// Memory at a chosen distance from a cache line, between guard bytes.
class Guarded {
 public:
  Guarded(std::size_t bytes, std::size_t misalignment)
      : memory_(bytes + 256, guard), bytes_(bytes) {
    start_ = 128 - reinterpret_cast<std::uintptr_t>(memory_.data()) % 64 + misalignment;
  }
  std::byte* data() { return memory_.data() + start_; }
  Bytes content() {
    EXPECT_EQ(data()[-1], guard);
    EXPECT_EQ(data()[bytes_], guard);
    return {data(), data() + bytes_};
  }

 private:
  static constexpr std::byte guard{0xa5};
  Bytes memory_;
  std::size_t bytes_;
  std::size_t start_;
};

using Sum =
    std::function<void(std::byte*, const Bytes&, const std::vector<float>&, const MoeShape&)>;

Sum highway_sum(Stores stores) {
  return [stores](std::byte* out, const Bytes& rows, const std::vector<float>& weights,
                  const MoeShape& shape) {
    std::vector<const std::byte*> each;
    each.reserve(weights.size());
    for (std::size_t k = 0; k < weights.size(); ++k)
      each.push_back(&rows[k * shape.value_row_bytes()]);
    cpu::weighted_sum(out, each, weights.data(), shape.hidden, shape.dtype, stores, each);
    cpu::finish_streaming();
  };
}

void kokkos_sum(std::byte* out, const Bytes& rows, const std::vector<float>& weights,
                const MoeShape& shape) {
  std::vector<std::int32_t> places(shape.topk, -1);
  for (std::size_t k = 0; k < weights.size(); ++k) places[k] = static_cast<std::int32_t>(k);
  portable::sum_rows(out, rows.data(), places, weights.data(), shape);
}

void expect_sums_near_fp64(const Sum& sum) {
  Random random(1);
  for (const Dtype dtype : moe_dtypes) {
    for (const std::size_t hidden : {1, 31, 64, 333, 2880}) {
      std::vector<float> weights(random.below(10));
      for (float& weight : weights) weight = static_cast<float>(random.unit());
      const Bytes rows = random_values(dtype, weights.size() * hidden, random.next());
      Guarded out(hidden * size_of(dtype), hidden % 2 * size_of(dtype));
      sum(out.data(), rows, weights, {hidden, 16, 10, dtype});
      const Bytes found = out.content();
      for (std::size_t i = 0; i < hidden; ++i) {
        double exact = 0, magnitude = 0;
        for (std::size_t k = 0; k < weights.size(); ++k) {
          exact += weights[k] * load_element(dtype, rows.data(), k * hidden + i);
          magnitude += std::abs(load_element(dtype, rows.data(), k * hidden + i));
        }
        ASSERT_NEAR(load_element(dtype, found.data(), i), exact,
                    rounding_error(dtype, std::abs(exact)) + 1e-6 * magnitude)
            << name_of(dtype) << " element " << i << " of " << hidden;
      }
    }
  }
}

/// The mean of two neighbouring codes is a tie, and must go to the even one.
void expect_ties_go_to_even(const Sum& sum) {
  for (const auto& [dtype, count] :
       {std::pair{Dtype::fp16, 0x7bffU}, {Dtype::bf16, 0x7f7fU}, {Dtype::int32, 999U}}) {
    const std::size_t width = size_of(dtype);
    Bytes rows(2 * width * count), expected(width * count), found(width * count);
    for (std::uint32_t code = 0; code < count; ++code) {
      const std::uint32_t next = code + 1, even = code + code % 2;
      std::memcpy(&rows[code * width], &code, width);
      std::memcpy(&rows[(count + code) * width], &next, width);
      std::memcpy(&expected[code * width], &even, width);
    }
    sum(found.data(), rows, {0.5, 0.5}, {count, 2, 2, dtype});
    EXPECT_TRUE(found == expected) << name_of(dtype);
  }
}

struct CastCase {
  MoeShape shape;
  Bytes token;
  Bytes row = as_dispatched(token.data(), shape);
};

/// In each format, rows that end at all kinds of place in a block, and the hard values.
const std::vector<CastCase>& cast_cases() {
  static const auto cases = [] {
    std::vector<CastCase> all;
    const Bytes hard = reference::hard_token();
    for (const Dtype dtype : reference::block_formats) {
      for (const std::size_t hidden : {1, 17, 127, 128, 130, 512, 1023, 2880})
        all.push_back({{hidden, 0, 0, dtype}, random_values(Dtype::bf16, hidden, hidden)});
      all.push_back({{hard.size() / 2, 0, 0, dtype}, hard});
    }
    for (const float tensor_scale : {0.37F, 0x1p-64F, 0x1p64F})
      all.push_back({{hard.size() / 2, 0, 0, Dtype::nvfp4, tensor_scale}, hard});
    // These take the blocks' scales from saturation down to zero.
    const Bytes usual = random_values(Dtype::bf16, 4096, 1);
    for (const float tensor_scale : {1e-3F, 4.0F / 2688, 0.11F, 64.0F, 500.0F})
      all.push_back({{4096, 0, 0, Dtype::nvfp4, tensor_scale}, usual});
    return all;
  }();
  return cases;
}

std::string describe(const MoeShape& shape) {
  return fmt::format("{} x {}, tensor scale {}", name_of(shape.dtype), shape.hidden,
                     shape.tensor_scale);
}

bool same_bytes(const void* found, const Bytes& expected) {
  return std::memcmp(found, expected.data(), expected.size()) == 0;
}

void expect_casts_as_defined(
    const std::function<void(std::byte*, const std::byte*, const MoeShape&)>& cast) {
  for (const auto& [shape, token, expected] : cast_cases()) {
    Guarded row(expected.size(), 4);
    cast(row.data(), token.data(), shape);
    EXPECT_TRUE(same_bytes(row.content().data(), expected)) << describe(shape);
  }
}

TEST(Highway, EveryTargetIsChosenInTurn) {
  std::set<std::string> targets;
  std::size_t calls = 0;
  const std::string best = cpu::simd_target();
  on_every_target([&] {
    targets.insert(cpu::simd_target());
    ++calls;
  });
  EXPECT_EQ(targets.size(), calls);
  EXPECT_EQ(cpu::simd_target(), best);
  EXPECT_THAT(refusal([] { cpu::use_simd_target("mmx"); }), HasSubstr(best));
}

TEST(Highway, WeightedSum) {
  on_every_target([] {
    for (const Stores stores : all_stores) expect_sums_near_fp64(highway_sum(stores));
    expect_ties_go_to_even(highway_sum(Stores::cached));
  });
}

TEST(Highway, Casts) {
  on_every_target([] { expect_casts_as_defined(cpu::cast_row); });
}

TEST(Highway, Decoding) {
  for (const CastCase& one : cast_cases()) {
    const std::vector<float> values = reference::decoded(one.row.data(), one.shape);
    on_every_target([&] {
      Guarded found(values.size() * sizeof(float), 4);
      cpu::decode_row(reinterpret_cast<float*>(found.data()), one.row.data(), one.shape);
      EXPECT_TRUE(same_bytes(values.data(), found.content())) << describe(one.shape);
    });
  }
}

TEST(Highway, ValuesOfTwoBitsSurviveTheSmallBlockFormats) {
  constexpr std::array<float, 6> exact{1.5, -1.5, 3, -3, 6, -6};
  Random random(1);
  std::vector<float> values(96), found(96);
  std::vector<std::uint16_t> token;
  for (float& value : values) {
    // Each of the three magnitudes is the largest of a block.
    value = exact.at(random.below(2 + token.size() / 32 * 2));
    token.push_back(to_bf16(value));
  }
  for (const Dtype dtype : {Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
    const MoeShape shape{.hidden = values.size(), .dtype = dtype};
    Bytes row(shape.dispatch_row_bytes());
    cpu::cast_row(row.data(), reinterpret_cast<const std::byte*>(token.data()), shape);
    cpu::decode_row(found.data(), row.data(), shape);
    EXPECT_EQ(found, values) << name_of(dtype);
  }
}

TEST(Highway, CastsBesideAStream) {
  on_every_target([] {
    for (const std::size_t count : {0, 1, 3}) {
      expect_casts_as_defined([&](std::byte* row, const std::byte* token, const MoeShape& shape) {
        const std::size_t bytes = std::min(shape.dispatch_row_bytes(), shape.value_row_bytes());
        const Bytes ready(token, token + bytes);
        std::array copies{Guarded(bytes, 32), Guarded(bytes, 0), Guarded(bytes, 4)};
        const std::array to{copies[0].data(), copies[1].data(), copies[2].data()};
        cpu::stream_while_casting({to.data(), count}, ready, row, token, shape);
        cpu::finish_streaming();
        for (std::size_t i = 0; i < count; ++i)
          EXPECT_TRUE(same_bytes(copies[i].content().data(), ready)) << bytes;
      });
    }
  });
}

TEST(Kokkos, WeightedSumAndCasts) {
  portable::start();
  expect_sums_near_fp64(kokkos_sum);
  expect_ties_go_to_even(kokkos_sum);
  expect_casts_as_defined([](std::byte* row, const std::byte* token, const MoeShape& shape) {
    portable::cast_rows(row, token, 1, shape);
  });
}

TEST(Highway, CopiesAtAnyLengthAndAlignment) {
  on_every_target([] {
    for (const Stores stores : all_stores) {
      for (const std::size_t bytes : {0, 1, 63, 64, 200, 40001}) {
        const Bytes source = random_values(Dtype::int8, bytes, bytes);
        std::array copies{Guarded(bytes, 0), Guarded(bytes, 1), Guarded(bytes, 32),
                          Guarded(bytes, 16)};
        const std::array to{copies[0].data(), copies[1].data(), copies[2].data(), copies[3].data()};
        cpu::copy_to_all(to, source.data(), bytes, stores, source.data());
        cpu::finish_streaming();
        for (Guarded& copy : copies) EXPECT_TRUE(copy.content() == source) << bytes;
      }
    }
  });
}

TEST(Highway, ProbesTouchEveryWord) {
  on_every_target([] {
    Guarded memory(2 * cpu::probe_unit_bytes, 0);
    const std::span data(memory.data(), 2 * cpu::probe_unit_bytes);
    cpu::read_and_write({}, data, 0, {2, Stores::streaming_to_others});
    cpu::finish_streaming();
    EXPECT_TRUE(memory.content() == Bytes(data.size()));
    for (std::size_t at = 0; at < data.size(); at += 4) {
      data[at] = std::byte{7};
      for (const std::size_t streams : {1, 4, 8}) ASSERT_EQ(cpu::read_all(data, streams), 7U) << at;
      data[at] = {};
    }
  });
}

template <class T>
T fold(Redop op, T a, T b) {
  return op == Redop::prod  ? a * b
         : op == Redop::min ? std::min(a, b)
         : op == Redop::max ? std::max(a, b)
                            : a + b;
}

/// In source order, in the type that the kernel accumulates in. Integers wrap as they are stored.
template <class Wide>
Bytes reduced(const std::array<Bytes, 3>& sources, Dtype dtype, Redop op) {
  Bytes result(sources[0].size());
  for (std::size_t i = 0; i < result.size() / size_of(dtype); ++i) {
    const auto at = [&](std::size_t source) {
      return static_cast<Wide>(load_element(dtype, sources[source].data(), i));
    };
    const Wide value = fold(op, fold(op, at(0), at(1)), at(2));
    store_element(dtype, result.data(), i, op == Redop::avg ? value / 3 : value);
  }
  return result;
}

TEST(Highway, ReductionsMatchTheSerialOrderBitForBit) {
  on_every_target([] {
    Random random(2);
    for (const Dtype dtype : values_in(dtype_names)) {
      for (const Redop op : values_in(redop_names)) {
        if (is_block_format(dtype) || (op == Redop::avg && is_integer(dtype))) continue;
        for (const std::size_t count : {3, 2111}) {
          std::array<Bytes, 3> sources;
          for (Bytes& source : sources) source = random_values(dtype, count, random.next());
          const bool single = !is_integer(dtype) && dtype != Dtype::fp64;
          const Bytes expected =
              single ? reduced<float>(sources, dtype, op) : reduced<double>(sources, dtype, op);
          Guarded in_place(expected.size(), 0),
              other(expected.size(), random.below(2) * size_of(dtype));
          std::copy(sources[1].begin(), sources[1].end(), in_place.data());
          const std::array<const std::byte*, 3> from{sources[0].data(), in_place.data(),
                                                     sources[2].data()};
          cpu::reduce(std::array{in_place.data(), other.data()}, from, count, {dtype, op, 3},
                      all_stores.at(random.below(3)));
          cpu::finish_streaming();
          EXPECT_TRUE(in_place.content() == expected && other.content() == expected)
              << name_of(dtype) << " " << name_in(redop_names, op) << " of " << count;
        }
      }
    }
  });
}

}  // namespace
}  // namespace moebench::test
