#include <numeric>

#include "layouts.hpp"
#include "support/values.hpp"

namespace moebench::test {
namespace {

/// One rank's inputs. Every rank can make every other's, and so compute the whole exchange
/// serially.
struct Inputs {
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
  Bytes tokens;
};

Inputs make_inputs(const MoeShape& shape, std::size_t tokens, std::uint64_t seed) {
  Random random(seed);
  Inputs inputs{.tokens = random_values(shape.value_dtype(), tokens * shape.hidden, random.next())};
  std::vector<std::int32_t> experts(shape.experts);
  std::iota(experts.begin(), experts.end(), 0);
  for (std::size_t i = 0; i < tokens * shape.topk; ++i) {
    const std::size_t slot = i % shape.topk;
    std::swap(experts[slot], experts[slot + random.below(shape.experts - slot)]);
    inputs.ids.push_back(random.below(6) == 0 ? -1 : experts[slot]);
    inputs.weights.push_back(static_cast<float>(random.unit()));
  }
  return inputs;
}

/// Arbitrary values, different for each selection.
Bytes expert_output(const MoeShape& shape, RowOrigin origin) {
  return random_values(shape.value_dtype(), shape.hidden, seed_from(origin.rank, origin.selection));
}

/// Holds the dispatch against its definition, and writes the experts' outputs.
void expect_rows(const MpiRanks& comm, const MoeShape& shape, const std::vector<Inputs>& all,
                 const MoeBuffers& buffers) {
  const Blocks experts(shape.experts, comm.size());
  std::size_t row = 0;
  for (std::size_t local = 0; local < experts.size(comm.rank()); ++local) {
    const std::size_t first = row;
    for (int source = 0; source < comm.size(); ++source) {
      for (std::size_t i = 0; i < all[source].ids.size(); ++i) {
        if (std::cmp_not_equal(all[source].ids[i], experts.first(comm.rank()) + local)) continue;
        const RowOrigin origin{source, static_cast<std::int32_t>(i)};
        const Bytes expected =
            as_dispatched(&all[source].tokens[i / shape.topk * shape.value_row_bytes()], shape);
        ASSERT_TRUE(buffers.origins[row] == origin) << "row " << row;
        ASSERT_TRUE(
            std::equal(expected.begin(), expected.end(), buffers.rows + row * expected.size()))
            << "row " << row;
        const Bytes output = expert_output(shape, origin);
        std::copy(output.begin(), output.end(), buffers.outputs + row++ * output.size());
      }
    }
    ASSERT_EQ(buffers.expert_counts[local], row - first);
  }
}

/// The tolerance is one rounding of the result, one of each node's partial sum, and FP32's own
/// error.
void expect_sums(const MpiRanks& comm, const MoeShape& shape, const Inputs& mine,
                 const std::byte* sums) {
  const Dtype dtype = shape.value_dtype();
  for (std::size_t token = 0; token < mine.ids.size() / shape.topk; ++token) {
    std::vector<double> exact(shape.hidden), magnitude(shape.hidden);
    for (std::size_t i = token * shape.topk; i < (token + 1) * shape.topk; ++i) {
      const Bytes output = expert_output(shape, {comm.rank(), static_cast<std::int32_t>(i)});
      for (std::size_t h = 0; h < shape.hidden && mine.ids[i] >= 0; ++h) {
        exact[h] += mine.weights[i] * load_element(dtype, output.data(), h);
        magnitude[h] += mine.weights[i] * std::abs(load_element(dtype, output.data(), h));
      }
    }
    for (std::size_t h = 0; h < shape.hidden; ++h) {
      const double tolerance = rounding_error(dtype, std::abs(exact[h])) + 2e-6 * magnitude[h] +
                               1.01 * (comm.nodes() - 1) * rounding_error(dtype, magnitude[h]);
      ASSERT_NEAR(load_element(dtype, sums, token * shape.hidden + h), exact[h], tolerance)
          << "token " << token;
    }
  }
}

/// Two routings back to back on every back end.
void expect_contract(MpiRanks& comm, const MoeShape& shape, Random& random) {
  SCOPED_TRACE(fmt::format("{} x {}, top-{} of {}", name_of(shape.dtype), shape.hidden, shape.topk,
                           shape.experts));
  std::array<std::vector<Inputs>, 2> draws;
  for (int rank = 0; rank < comm.size(); ++rank) {
    const std::size_t tokens =
        random.below(4) == 0 ? 0 : 1 + random.below(shape.hidden > 1000 ? 2 : 12);
    for (auto& all : draws) all.push_back(make_inputs(shape, tokens, random.next()));
  }
  const MoeProblem problem =
      size_problem(comm, shape, std::array{draws[0][comm.rank()].ids, draws[1][comm.rank()].ids});
  for (const auto& backend : HostBackends::backends.present) {
    SCOPED_TRACE(backend->name());
    const auto exchange = backend->make_moe(comm, problem);
    const MoeBuffers& buffers = exchange->buffers();
    Timer timer(backend->device().main_queue());
    for (const auto& all : draws) {
      const Inputs& mine = all[comm.rank()];
      std::copy(mine.ids.begin(), mine.ids.end(), buffers.ids);
      std::copy(mine.weights.begin(), mine.weights.end(), buffers.weights);
      std::copy(mine.tokens.begin(), mine.tokens.end(), buffers.tokens);
      exchange->dispatch(timer);
      expect_rows(comm, shape, all, buffers);
      exchange->combine(timer);
      expect_sums(comm, shape, mine, buffers.sums);
    }
  }
}

TEST(Moe, RandomShapesMatchTheSerialReference) {
  constexpr std::array dtypes{Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32, Dtype::fp8};
  Random random(5);
  for_each_layout([&](MpiRanks& comm) {
    for (std::size_t i = 0; i < 15; ++i) {
      const std::size_t experts = 1 + random.below(i < 5 ? 5 : 70);
      expect_contract(comm,
                      {1 + random.below(300), experts,
                       1 + random.below(std::min<std::size_t>(experts, 9)), dtypes.at(i % 5)},
                      random);
    }
    expect_contract(comm, {2880, 60, 22, Dtype::bf16}, random);
  });
}

TEST(Moe, MoreRowsThanPlannedAreRefusedNotWritten) {
  const auto alone = MpiRanks::world()->split(MpiRanks::world()->rank());
  for (const auto& backend : HostBackends::backends.present) {
    const auto exchange = backend->make_moe(*alone, {{8, 2, 1}, 4, 4, 3});
    Timer timer(backend->device().main_queue());
    EXPECT_THROW(exchange->dispatch(timer), RunError) << backend->name();
  }
}

}  // namespace
}  // namespace moebench::test
