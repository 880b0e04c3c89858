#include "report/load.hpp"

#include <random>
#include <set>

#include "bench/health/cuts.hpp"
#include "bench/health/wiring.hpp"
#include "diagnose/load/findings.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

using NodePairs = std::vector<std::pair<int, int>>;
using Paths = std::vector<std::string>;
using testing::IsEmpty;

Paths leaves_of(const std::vector<int>& sizes) {
  Paths switches;
  for (std::size_t leaf = 0; leaf < sizes.size(); ++leaf)
    switches.insert(switches.end(), sizes[leaf], fmt::format("spine.leaf{}", leaf));
  return switches;
}

TEST(Cuts, AreTheHalvesWhereNoSwitchPartsTheNodes) {
  for (const char* path : {"", "spine.leaf"}) {
    const std::vector<Cut> cuts = cuts_of(Paths(5, path));
    ASSERT_EQ(cuts.size(), 1);
    EXPECT_EQ(cuts[0].name, "halves");
    EXPECT_EQ(cuts[0].pairs, (NodePairs{{0, 3}, {1, 4}}));
  }
  EXPECT_THAT(cuts_of(Paths{"a"}), IsEmpty());
}

TEST(Cuts, AreOneForEachLevel) {
  const std::vector<Cut> cuts = cuts_of(Paths{"c.s1.a", "c.s2.d", "c.s1.b", "c.s2.e"});
  ASSERT_EQ(cuts.size(), 2);
  EXPECT_EQ(cuts[0].name, "c");
  EXPECT_EQ(cuts[0].pairs, (NodePairs{{0, 1}, {2, 3}}));
  EXPECT_EQ(cuts[1].name, "s[1-2]");
  EXPECT_EQ(cuts[1].pairs, (NodePairs{{0, 2}, {1, 3}}));
}

TEST(Cuts, PairAllNodesThatCanCross) {
  for (const auto& [sizes, pairs] : std::map<std::vector<int>, std::size_t>{
           {{2, 2, 2}, 3}, {{9, 1, 2}, 3}, {{5, 4, 3, 1}, 6}, {std::vector(32, 32), 512}}) {
    const Paths switches = leaves_of(sizes);
    const Cut cut = cuts_of(switches).at(0);
    std::set<int> nodes;
    for (const auto& [one, other] : cut.pairs) {
      EXPECT_NE(switches[one], switches[other]);
      nodes.insert({one, other});
    }
    EXPECT_EQ(cut.pairs.size(), pairs);
    EXPECT_EQ(nodes.size(), 2 * pairs);
  }
}

TEST(Rails, KeepTheirPositionOnANodeThatLacksOne) {
  EXPECT_THAT(rails_of(Paths{"m10", "m9", "m10", "m10", "ib0", "ib1", "x", ""},
                       std::vector{0, 0, 1, 1, 2, 2, 3, 3}),
              ElementsAre(1, 0, 1, 1, 0, 1, -1, -1));
}

/// One rank a node, whose copies are of 1 MB, and whose NICs give 10 GB/s.
class LoadedRun {
 public:
  /// The leaves' nodes share uplinks of these GB/s. Each pair's times are off by about `noise`.
  LoadedRun(const std::vector<int>& sizes, const std::vector<double>& uplinks, double noise = 0,
            unsigned seed = 1)
      : switches_(leaves_of(sizes)), made_(static_cast<int>(switches_.size()), 1) {
    std::mt19937 random(seed);
    std::normal_distribution<double> normal;
    for (RankRecord& rank : made_.ranks) rank.environment[keys::switches] = switches_[rank.rank];
    const auto leaf = [&](int node) { return switches_[node].back() - '0'; };
    const auto share = [&](int node) { return uplinks[leaf(node)] / sizes[leaf(node)]; };
    const Cut cut = cuts_of(switches_).at(0);
    for (const auto& [one, other] : cut.pairs) {
      add("copy", one, other, {1e3 / std::min({10.0, uplinks[leaf(one)], uplinks[leaf(other)]})});
      const double rate = std::min({10.0, share(one), share(other)});
      add("bisection", one, other, {1e3 / rate * std::exp(noise * normal(random))});
    }
  }

  CaseRecord& add(const std::string& op, int one, int other, const std::vector<double>& times) {
    CaseKey key{.benchmark = "health", .op = op, .backend = "mpi", .size_bytes = 1'000'000};
    key.axes = {{keys::src, std::to_string(one)}, {keys::dst, std::to_string(other)}};
    if (op != "copy") key.axes[keys::cut] = "spine";
    made_.add(one, key, 2, times);
    return made_.add(other, key, 2, times);
  }

  moebench::Run run() const {
    return reduce_ranks([&](const RankSink& sink) { std::ranges::for_each(made_.ranks, sink); });
  }

 private:
  Paths switches_;
  MadeRun made_;
};

TEST(Load, NamesALeafThatIsSlowOnlyWhenAllSend) {
  const std::vector<Finding> found = load_findings(LoadedRun({8, 8, 8, 8}, {80, 80, 40, 80}).run());
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].kind, Finding::Kind::slow_switch);
  EXPECT_EQ(found[0].subject, "leaf2");
  EXPECT_DOUBLE_EQ(found[0].measured_gbs, 5);
  EXPECT_DOUBLE_EQ(found[0].expected_gbs, 10);
  EXPECT_THAT(found[0].detail, HasSubstr("n[16-23]"));
}

TEST(Load, BlamesNoLeafForTheDesignOrForWhatTheLinkTestsShow) {
  EXPECT_THAT(load_findings(LoadedRun({8, 8, 8}, {20, 20, 20}).run()), IsEmpty());
  EXPECT_THAT(load_findings(LoadedRun({16, 4, 4, 4, 4}, {40, 40, 40, 40, 40}).run()), IsEmpty());
  EXPECT_THAT(load_findings(LoadedRun({8, 8, 8, 8}, {80, 80, 1, 80}).run()), IsEmpty());
}

TEST(Load, NoiseNeitherMakesNorHidesAFinding) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(load_findings(LoadedRun({4, 4, 4}, {40, 40, 40}, 0.05, seed).run()), IsEmpty());
    EXPECT_THAT(load_findings(LoadedRun({4, 4, 4}, {40, 20, 40}, 0.05, seed).run()),
                ElementsAre(testing::Field(&Finding::subject, "leaf1")));
  }
}

TEST(Load, WrongDataIsAFindingAboutItsReceiver) {
  LoadedRun loaded({1, 1}, {10, 10});
  CaseRecord& record = loaded.add("background", 0, 1, {1});
  record.status = Status::wrong;
  record.note = "rank 1, element 7 of the copy from rank 0: expected 1, found 2";
  const std::vector<Finding> found = load_findings(loaded.run());
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].kind, Finding::Kind::wrong_data);
  EXPECT_EQ(found[0].node, "n1");
}

TEST(Load, ReportsTheBisectionUntilTheLastPairAndTheLatencysTail) {
  LoadedRun loaded({2, 2, 2}, {20, 20, 10});
  std::vector<double> times(100, 8);
  times[3] = times[50] = 900;
  loaded.add("latency_quiet", 0, 2, std::vector(100, 2.0));
  loaded.add("latency_loaded", 0, 2, times);
  Document document;
  report_load(loaded.run(), document);
  EXPECT_THAT(document.files().at("health/load.csv"),
              HasSubstr("\nspine,mpi,6,3,15.000000,5.000000,10.000000,2.000000,2.000000,100,"
                        "8.000000,900.000000,100\n"));
  EXPECT_THAT(document.text(), HasSubstr("900 us"));
}

}  // namespace
}  // namespace moebench::test
