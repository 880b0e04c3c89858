#include "kernels/cuda/rows.hpp"

#include <algorithm>
#include <numeric>

#include "base/minifloat.hpp"
#include "cases.hpp"
#include "reference.hpp"
#include "support/block_formats.hpp"

namespace moebench::testing {
namespace {

constexpr std::size_t tokens = 21;

/// Rows of whole vectors, of whole words and of neither; shorter and longer than a warp's piece.
std::vector<MoeShape> shapes() {
  std::vector<MoeShape> all;
  for (const Dtype dtype : {Dtype::fp8, Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32,
                            Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
    all.push_back({.hidden = 1536, .topk = 3, .dtype = dtype});
    all.push_back({.hidden = 1094, .topk = 2, .dtype = dtype});
    all.push_back({.hidden = 7, .topk = 35, .dtype = dtype});
  }
  // FP8 rows that start at every word of a vector, with whole pieces and with a short one.
  for (const std::size_t hidden : {2880, 2176, 1027}) all.push_back({hidden, 0, 2, Dtype::fp8});
  return all;
}

/// Different rows below `count` in random order, with a fifth of them left out.
std::vector<std::int32_t> random_places(Random& random, std::size_t count) {
  std::vector<std::int32_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  for (std::size_t i = count; i > 1; --i) std::swap(places[i - 1], places[random.below(i)]);
  for (std::int32_t& place : places) place = random.below(5) == 0 ? -1 : place;
  return places;
}

/// Sorts a rank's selections, and orders their lists as if each had come from its rank.
void check_sorts(std::size_t selections, std::size_t experts, int ranks, int blocks) {
  Random random(4);
  std::vector<std::int32_t> ids(selections);
  for (std::int32_t& id : ids) id = static_cast<std::int32_t>(random.below(experts + 1)) - 1;
  const Blocks dealt(experts, ranks);
  std::vector<std::int32_t> counts(experts + 1), places(selections, -1), lists(selections + ranks);
  std::vector<std::int32_t> firsts;
  std::int32_t rows = 0;
  for (std::size_t expert = 0; expert < experts; ++expert) {
    firsts.push_back(rows);
    for (std::size_t i = 0; i < selections; ++i) {
      if (ids[i] != static_cast<std::int32_t>(expert)) continue;
      ++counts[expert];
      lists[rows + dealt.owner(expert) + 1] = static_cast<std::int32_t>(i);
      places[i] = rows++;
    }
  }
  const Memory from(ids), counted(4 * counts.size()), placed(4 * selections),
      listed(4 * lists.size());
  const SelectionSort sort{from.data<std::int32_t>(),
                           selections,
                           experts,
                           ranks,
                           counted.data<std::int32_t>(),
                           placed.data<std::int32_t>(),
                           listed.data<std::int32_t>()};
  ok(cuda::sort_selections(nullptr, sort, blocks));
  require_equal(counted.get<std::int32_t>(), counts, "the counts");
  require_equal(placed.get<std::int32_t>(), places, "the places");
  require_equal(listed.get<std::int32_t>(), lists, "the lists");

  std::vector<RowRun> runs;
  std::vector<std::int32_t> order, origins;
  for (std::size_t local = 0; local < dealt.size(0); ++local) {
    for (int source = 0; source < ranks; ++source) {
      const std::size_t expert = dealt.first(source) + local;
      const bool real = local < dealt.size(source);
      runs.push_back({static_cast<std::int32_t>(order.size()), real ? firsts[expert] : 0});
      for (int i = 0; real && i < counts[expert]; ++i) {
        order.push_back(firsts[expert] + i);
        origins.insert(origins.end(), {source, lists[order.back() + source + 1]});
      }
    }
  }
  runs.push_back({rows, 0});
  const Memory table(runs), ordered(4 * order.size()), traced(4 * origins.size());
  ok(cuda::order_rows(nullptr,
                      {table.data<RowRun>(), runs.size() - 1, ranks, order.size(), sort.lists,
                       ordered.data<std::int32_t>(), traced.data<std::int32_t>()},
                      blocks));
  require_equal(ordered.get<std::int32_t>(), order, "the order");
  require_equal(traced.get<std::int32_t>(), origins, "the origins");

  if (selections == 0) return;
  for (const std::int32_t unknown : {-2, static_cast<std::int32_t>(experts)}) {
    ids.back() = unknown;
    from.put(ids);
    ok(cuda::sort_selections(nullptr, sort, blocks));
    require(counted.get<std::int32_t>().back() != 0, "an unknown expert was not reported");
  }
}

KERNEL_CASE(selections_are_sorted_and_rows_ordered) {
  check_sorts(300, 70, 4, blocks_each(1));
  // More experts than a tile holds, and more selections than a block reads at once.
  check_sorts(4500, 600, 7, 1);
  check_sorts(40, 2, 3, blocks_each(1));
  check_sorts(0, 5, 2, 1);
}

KERNEL_CASE(rows_are_cast_and_scattered) {
  Random random(1);
  for (const MoeShape& shape : shapes()) {
    const Bytes values = random_values(random, shape.value_dtype(), tokens * shape.hidden);
    const Bytes rows = dispatched(values, shape);
    const auto places = random_places(random, tokens * shape.topk);
    const std::size_t row_bytes = shape.dispatch_row_bytes();
    Bytes expected(places.size() * row_bytes);
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i] < 0) continue;
      std::copy_n(&rows[i / shape.topk * row_bytes], row_bytes, &expected[places[i] * row_bytes]);
    }

    const Memory from(values), index(places), cast(rows.size());
    const Memory fused(expected.size()), apart(expected.size());
    const cuda::Places targets{index.data<std::int32_t>(), tokens, shape.topk};
    const int blocks = blocks_each(1);
    ok(cuda::scatter_tokens(nullptr, fused.data(), from.data(), targets, shape, blocks));
    ok(cuda::cast_rows(nullptr, cast.data(), from.data(), tokens, shape, blocks));
    ok(cuda::scatter_rows(nullptr, apart.data(), cast.data(), targets, row_bytes, blocks));
    require_equal(cast.get(), rows, "cast, " + describe(shape));
    require_equal(fused.get(), expected, "fused, " + describe(shape));
    require_equal(apart.get(), expected, "scattered, " + describe(shape));
  }
}

void check_cast_and_decoding(const Bytes& values, const MoeShape& shape) {
  const std::size_t count = values.size() / shape.value_row_bytes();
  const Bytes rows = dispatched(values, shape);
  std::vector<std::uint16_t> decoded;
  for (std::size_t at = 0; at < rows.size(); at += shape.dispatch_row_bytes()) {
    for (const float value : reference::decoded(&rows[at], shape))
      decoded.push_back(to_bf16(value));
  }
  const Memory from(values), cast(rows.size()), back(values.size());
  ok(cuda::cast_rows(nullptr, cast.data(), from.data(), count, shape, blocks_each(1)));
  ok(cuda::decode_rows(nullptr, back.data(), cast.data(), count, shape, blocks_each(1)));
  require_equal(cast.get(), rows, "codes and scales, " + describe(shape));
  require_equal(back.get<std::uint16_t>(), decoded, "decoded, " + describe(shape));
}

KERNEL_CASE(rows_of_every_finite_value_are_cast_and_decoded) {
  const Bytes hard = reference::hard_token();
  Random random(5);
  for (const Dtype dtype : reference::block_formats) {
    check_cast_and_decoding(hard, {.hidden = hard.size() / 2, .dtype = dtype});
    for (const std::size_t hidden : {3, 1061})
      check_cast_and_decoding(random_values(random, Dtype::bf16, 3 * hidden),
                              {hidden, 0, 0, dtype});
  }
  for (const float tensor_scale : {0.37F, 0x1p-64F})
    check_cast_and_decoding(hard, {hard.size() / 2, 0, 0, Dtype::nvfp4, tensor_scale});
}

KERNEL_CASE(rows_are_gathered) {
  Random random(2);
  for (const std::size_t row_bytes : {1, 4, 22, 2064, 4100}) {
    const Bytes rows = random_bytes(random, tokens * row_bytes);
    std::vector<std::int32_t> places;
    Bytes expected;
    while (places.size() < 40) {
      places.push_back(static_cast<std::int32_t>(random.below(tokens)));
      append(expected, slice(rows, places.back() * row_bytes, row_bytes));
    }
    const Memory from(rows), index(places), to(expected.size());
    ok(cuda::gather_rows(nullptr, to.data(), from.data(), index.data<std::int32_t>(), places.size(),
                         row_bytes, blocks_each(1)));
    require_equal(to.get(), expected, "rows of " + std::to_string(row_bytes));
  }
}

KERNEL_CASE(rows_are_summed_and_added) {
  Random random(3);
  for (const MoeShape& shape : shapes()) {
    if (shape.casts() && shape.dtype != Dtype::fp8) continue;  // all sum BF16
    const auto places = random_places(random, tokens * shape.topk);
    const Bytes rows = random_values(random, shape.value_dtype(), places.size() * shape.hidden);
    std::vector<float> weights(places.size());
    for (float& weight : weights) weight = static_cast<float>(random.unit());
    const std::size_t row_bytes = shape.value_row_bytes();

    const Memory from(rows), index(places), factors(weights);
    const Memory to(random_bytes(random, tokens * row_bytes));
    const cuda::Places sources{index.data<std::int32_t>(), tokens, shape.topk};
    ok(cuda::sum_rows(nullptr, to.data(), from.data(), sources, factors.data<float>(), shape,
                      blocks_each(1)));
    const Bytes summed = to.get();
    ok(cuda::add_rows(nullptr, to.data(), from.data(), sources, shape, blocks_each(1)));
    const Bytes added = to.get();
    for (std::size_t token = 0; token < tokens; ++token) {
      std::vector<Term> terms;
      for (std::size_t i = token * shape.topk; i < (token + 1) * shape.topk; ++i) {
        if (places[i] >= 0) terms.push_back({&rows[places[i] * row_bytes], weights[i]});
      }
      require_sum(&summed[token * row_bytes], terms, shape, false, "summed, " + describe(shape));
      for (Term& term : terms) term.weight = 1;
      terms.push_back({&summed[token * row_bytes], 1});
      require_sum(&added[token * row_bytes], terms, shape, false, "added, " + describe(shape));
    }
  }
}

}  // namespace
}  // namespace moebench::testing
