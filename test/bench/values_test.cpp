#include <set>

#include "bench/coll/data.hpp"
#include "bench/coll/layout.hpp"
#include "bench/p2p/schedule.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

double as_stored(Dtype dtype, double value) {
  std::array<std::byte, 8> bytes{};
  store_element(dtype, bytes.data(), 0, value);
  return load_element(dtype, bytes.data(), 0);
}

TEST(ReductionValues, NoPartialResultRoundsOrOverflowsAtThousandsOfRanks) {
  for (const Dtype dtype : {Dtype::int8, Dtype::uint8, Dtype::bf16, Dtype::fp16, Dtype::fp32}) {
    for (std::size_t index = 0; index < 20; ++index) {
      // Whatever the order, no partial result is larger than that of all magnitudes.
      double sum = 0, product = 1;
      for (int rank = 0; rank < 4096; ++rank) {
        sum += std::abs(ReductionValues{dtype, Redop::sum, 4096, 1}.input(rank, index));
        product *= std::abs(ReductionValues{dtype, Redop::prod, 4096, 1}.input(rank, index));
      }
      EXPECT_LE(std::max(sum, product), dtype == Dtype::fp32 ? 1 << 24 : 127) << name_of(dtype);
      const double most = ReductionValues{dtype, Redop::max, 4096, 1}.result(index);
      EXPECT_EQ(as_stored(dtype, most), most);
    }
  }
}

TEST(ReductionValues, LeavingOutAnyRankChangesTheResult) {
  constexpr int ranks = 150;
  for (const Dtype dtype : {Dtype::uint8, Dtype::bf16}) {
    for (const Redop op : values_in(redop_names)) {
      if (op == Redop::avg && is_integer(dtype)) continue;
      const ReductionValues values{dtype, op, ranks, 2};
      std::set<int> matter;
      for (std::size_t index = 0; index < ranks; ++index) {
        const double result = values.result(index);
        std::multiset<double> inputs;
        for (int rank = 0; rank < ranks; ++rank) inputs.insert(values.input(rank, index));
        for (int rank = 0; rank < ranks; ++rank) {
          const double input = values.input(rank, index);
          const double without =
              op == Redop::prod ? result / input : result - input / (op == Redop::avg ? ranks : 1);
          const bool extreme = op == Redop::min || op == Redop::max;
          if (extreme ? input == result && inputs.count(input) == 1
                      : as_stored(dtype, without) != as_stored(dtype, result))
            matter.insert(rank);
        }
      }
      EXPECT_EQ(matter.size(), ranks) << name_of(dtype) << " " << name_in(redop_names, op);
    }
  }
}

TEST(Tournament, EveryPairMeetsOnceInAboutAsManyRoundsAsRanks) {
  for (const int ranks : {1, 2, 3, 4, 17, 64}) {
    const Tournament tournament(ranks);
    std::multiset<std::pair<int, int>> met;
    for (const int round : tournament.sample(ranks, 1)) {
      for (int rank = 0; rank < ranks; ++rank) {
        const int partner = tournament.partner(rank, round);
        if (partner < 0) continue;
        EXPECT_NE(partner, rank);
        EXPECT_EQ(tournament.partner(partner, round), rank);
        EXPECT_EQ(met.count(*met.emplace(rank, partner)), 1U);
      }
    }
    EXPECT_EQ(met.size(), ranks * (ranks - 1));
    EXPECT_LE(tournament.rounds(), ranks);
  }
  EXPECT_EQ(Tournament(1024).sample(8, 1).size(), 8U);
  EXPECT_NE(Tournament(1024).sample(8, 1), Tournament(1024).sample(8, 2));
}

TEST(Patterns, HaveTheirEdgesAtFiveRanks) {
  const std::map<std::string, std::string> expected{
      {"single_0_to_1", "01 "},
      {"bidirectional_0_1", "01 10 "},
      {"disjoint_pairs", "01 23 "},
      {"ring_5_edges", "01 12 23 34 40 "},
      {"fanin_to_0", "10 20 30 40 "},
      {"fanout_from_0", "01 02 03 04 "},
      {"bisection", "02 13 20 31 "},
      {"all_pairs", "01 02 03 04 10 12 13 14 20 21 23 24 30 31 32 34 40 41 42 43 "}};
  for (const Pattern pattern : values_in(pattern_names)) {
    const PatternEdges edges{pattern, 5};
    std::string found;
    for (int i = 0; i < 25; ++i)
      found += edges.has(i / 5, i % 5) ? fmt::format("{}{} ", i / 5, i % 5) : "";
    EXPECT_EQ(found, expected.at(edges.name()));
    EXPECT_EQ(edges.count(), found.size() / 3);
  }
}

TEST(CollLayout, SizesAndBusFactorsAreThoseOfNcclTests) {
  const auto at_8_ranks = [](CollOp op) { return CollLayout{.op = op, .ranks = 8}; };
  EXPECT_EQ(at_8_ranks(CollOp::allreduce).fitting_size(1003), 1000U);
  EXPECT_EQ(at_8_ranks(CollOp::allgather).fitting_size(1000), 8U * 112);
  EXPECT_EQ(at_8_ranks(CollOp::alltoall).fitting_size(64), 64U);
  EXPECT_EQ(at_8_ranks(CollOp::scatter).fitting_size(16), 0U);
  EXPECT_EQ(bus_factor(CollOp::allreduce, 8), 1.75);
  EXPECT_EQ(bus_factor(CollOp::reduce_scatter, 8), 0.875);
  EXPECT_EQ(bus_factor(CollOp::broadcast, 8), 1);
  const CollLayout uneven{.op = CollOp::alltoallv, .ranks = 3, .size_bytes = 960};
  EXPECT_EQ(uneven.block(0, 0).bytes, 160U);
  EXPECT_EQ(uneven.block(1, 1).bytes, 480U);
  EXPECT_EQ(uneven.block(1, 2).offset, 800U);
}

}  // namespace
}  // namespace moebench::test
