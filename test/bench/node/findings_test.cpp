#include "diagnose/node/findings.hpp"

#include <random>

#include "report/prometheus.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using testing::Each;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;

/// Sound nodes with two NUMA nodes, some H100s and a port, to be spoilt by the test.
class MadeNodes {
 public:
  explicit MadeNodes(int nodes, int gpus = 4, int numa_nodes = 2) {
    for (int node = 0; node < nodes; ++node) {
      host_ = fmt::format("n{}", node);
      run.places[node] = {host_, node};
      add_state("host", {{"gpus", gpus}, {"memory_GiB", 2015.4 + node % 2}});
      add_state("mlx5_0:1", {{"port_state", 4}, {"port_Gbs", 400}, {"link_downed", 0}});
      for (int numa = 0; numa < numa_nodes; ++numa) {
        add_test(fmt::format("NUMA {}", numa), "product", 3e12, no_value);
        add_test(fmt::format("NUMA {}", numa), "memory", 200e9, no_value);
      }
      for (int gpu = 0; gpu < gpus; ++gpu) {
        const std::string name = fmt::format("GPU {}", gpu);
        add_state(name, {{"nvlinks", 18}, {"nvlinks_up", 18}});
        add_test(name, "product", 680e12, 989e12);
        add_test(name, "memory", 2700e9, 3350e9);
        add_test(name, "to_gpu", 55e9, 64e9);
      }
    }
    run.ranks = nodes;
  }

  /// An empty part or op stands for all.
  void change(const std::string& host, const std::string& part, const std::string& op,
              const std::function<void(Case&)>& action) {
    for (Case& one : run.cases) {
      if (one.key.axis(keys::node) == host && (op.empty() || one.key.op == op) &&
          (part.empty() || one.key.axis(keys::part) == part)) {
        action(one);
      }
    }
  }
  void slow(const std::string& host, const std::string& part, const std::string& op, double share) {
    change(host, part, op, [&](Case& one) {
      for (double& time : one.series[keys::time_us].values) time /= share;
    });
  }
  void read(const std::string& host, const std::string& part, const std::string& reading,
            double before, double after) {
    change(host, part, "state", [&](Case& one) {
      one.facts[keys::reading + reading] = one.key.axis(keys::moment) == "after" ? after : before;
    });
  }
  /// The rates of the stretches, as shares of the first rate.
  void burn(const std::string& host, const std::string& part, const std::vector<double>& shares) {
    change(host, part, "product", [&](Case& one) {
      one.series[keys::burn_in_us].values =
          mapped(shares, [](double share) { return 1e6 / share; });
    });
  }

  /// Each as "kind subject", with "!" if it is decisive.
  std::vector<std::string> found() const {
    return mapped(node_findings(run), [](const Finding& one) {
      return fmt::format("{} {}{}", name_in(finding_names, one.kind), one.subject,
                         one.decisive ? "!" : "");
    });
  }

  moebench::Run run;

 private:
  Case& add(const std::string& part, const std::string& op) {
    return run.cases.emplace_back(Case{
        .key = {.benchmark = "node", .op = op, .axes = {{keys::node, host_}, {keys::part, part}}}});
  }
  void add_state(const std::string& part, const Facts& readings) {
    for (const char* moment : {"before", "after"}) {
      Case& one = add(part, "state");
      one.key.axes.insert({{keys::moment, moment}, {"is.model", "A"}, {"is.driver", "1"}});
      for (const auto& [name, value] : readings) one.facts[keys::reading + name] = value;
    }
  }
  /// A sample takes a second.
  void add_test(const std::string& part, const std::string& op, double rate, double nominal) {
    Case& one = add(part, op);
    one.facts[keys::work] = rate;
    one.series[keys::time_us].values.assign(6, 1e6);
    if (nominal > 0) {
      one.facts[keys::nominal_rate] = nominal;
    } else {
      one.series[keys::cpu_us] = one.series[keys::time_us];
    }
  }

  std::string host_;
};

TEST(NodeFindings, AThousandSoundNodesWithNoiseGetNone) {
  MadeNodes nodes(1024);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<double> normal;
  for (Case& one : nodes.run.cases) {
    const double own = 1 + 0.02 * normal(random);
    for (double& time : one.series[keys::time_us].values) time *= own + 0.05 * normal(random);
  }
  EXPECT_THAT(nodes.found(), IsEmpty());
  EXPECT_THAT(checked_nodes(nodes.run), AllOf(testing::SizeIs(1024), Each(Pair(testing::_, true))));
}

TEST(NodeFindings, EachTestNamesItsSlowPart) {
  MadeNodes nodes(6);
  nodes.slow("n0", "GPU 1", "product", 0.7);
  nodes.slow("n1", "GPU 2", "memory", 0.85);
  nodes.slow("n2", "GPU 3", "to_gpu", 0.5);
  nodes.slow("n3", "NUMA 1", "memory", 0.5);
  nodes.slow("n4", "NUMA 0", "", 0.5);
  EXPECT_THAT(nodes.found(), UnorderedElementsAre("slow_compute n0 GPU 1!", "slow_memory n1 GPU 2",
                                                  "slow_copy n2 GPU 3!", "slow_memory n3 NUMA 1!",
                                                  "slow_compute n4 NUMA 0!"));
  EXPECT_EQ(node_findings(nodes.run)[1].detail,
            "products reached 1.50 TFLOPS, 50% of like parts' 3.00 TFLOPS; other processes took "
            "50% of its cores' time");
}

TEST(NodeFindings, TwoSlowNodesOfThreeDoNotSetTheNorm) {
  MadeNodes nodes(3, 0, 1);
  for (const char* host : {"n0", "n2"}) nodes.slow(host, "", "product", 0.5);
  EXPECT_THAT(nodes.found(), ElementsAre("slow_compute n0 NUMA 0!", "slow_compute n2 NUMA 0!"));
}

TEST(NodeFindings, UnlikePartsAndDisturbedSamplesAreNotSlow) {
  MadeNodes nodes(3, 0, 1);
  nodes.slow("n1", "", "", 0.3);
  nodes.change("n1", "", "", [](Case& one) { one.facts[keys::threads] = 2; });
  nodes.slow("n2", "", "", 0.3);
  nodes.change("n2", "", "", [](Case& one) { one.series[keys::time_us].values.push_back(1e6); });
  EXPECT_THAT(nodes.found(), IsEmpty());
  EXPECT_THAT(checked_nodes(nodes.run),
              ElementsAre(Pair("n0", true), Pair("n1", false), Pair("n2", true)));
}

TEST(NodeFindings, ALoneGpuIsHeldAgainstTheMakersFigureOrElseNotJudged) {
  MadeNodes nodes(1, 1, 1);
  EXPECT_THAT(nodes.found(), IsEmpty());
  EXPECT_TRUE(checked_nodes(nodes.run).at("n0"));
  nodes.slow("n0", "", "", 0.5);
  nodes.read("n0", "GPU 0", "nvlinks_up", 12, 12);
  EXPECT_THAT(nodes.found(), ElementsAre("slow_compute n0 GPU 0!", "slow_memory n0 GPU 0!",
                                         "slow_copy n0 GPU 0!", "bad_state n0 GPU 0!"));
  nodes.change("n0", "", "", [](Case& one) { one.facts.erase(keys::nominal_rate); });
  EXPECT_THAT(nodes.found(), IsEmpty());
  EXPECT_FALSE(checked_nodes(nodes.run).at("n0"));
  nodes.change("n0", "", "memory", [](Case& one) { one.status = Status::incomplete; });
  EXPECT_THAT(checked_nodes(nodes.run), IsEmpty());
}

TEST(NodeFindings, ABurnInShowsWhatHeatTakesButNotThePowerLimit) {
  MadeNodes nodes(2);
  for (const char* host : {"n0", "n1"}) nodes.burn(host, "", {1, 0.9, 0.85, 0.85, 0.3, 0.85});
  EXPECT_THAT(nodes.found(), IsEmpty());
  nodes.burn("n0", "GPU 2", {1, 0.9, 0.8, 0.7, 0.66, 0.66});
  nodes.burn("n1", "NUMA 1", {1, 0.9, 0.6, 0.4, 0.4, 0.4});
  EXPECT_THAT(nodes.found(), ElementsAre("throttled n0 GPU 2!", "throttled n1 NUMA 1"));
}

TEST(NodeFindings, ThrottlingThatShowsOnlyUnderLoadIsFound) {
  MadeNodes nodes(1);
  nodes.change("n0", "GPU 3", "product",
               [](Case& one) { one.facts["reading.throttle_reasons"] = 0x44; });
  EXPECT_THAT(nodes.found(), ElementsAre("throttled n0 GPU 3!"));
}

TEST(NodeFindings, APortThatChangesDuringTheTestsIsFound) {
  for (const auto& [reading, before, after, finding] :
       std::vector<std::tuple<const char*, double, double, const char*>>{
           {"port_state", 4, 1, "bad_state n0 mlx5_0:1!"},
           {"port_Gbs", 400, 200, "bad_state n0 mlx5_0:1!"},
           {"link_downed", 3, 4, "counter_rose n0 mlx5_0:1!"},
           {"symbol_error", 0, 9, "counter_rose n0 mlx5_0:1"}}) {
    MadeNodes nodes(1);
    nodes.read("n0", "mlx5_0:1", reading, before, after);
    nodes.read("n0", "mlx5_0:1", "port_xmit_wait", 0, 1e9);
    nodes.read("n0", "mlx5_0:1", "port_rcv_errors", 7, 0);
    EXPECT_THAT(nodes.found(), ElementsAre(finding));
  }
}

TEST(NodeFindings, ANodeThatDiffersFromTheRestIsNamedOnce) {
  MadeNodes nodes(8);
  for (const char* gpu : {"GPU 0", "GPU 1", "GPU 2", "GPU 3"})
    nodes.change("n0", gpu, "state", [](Case& one) { one.key.axes["is.driver"] = "2"; });
  nodes.read("n1", "host", "gpus", 3, 3);
  nodes.read("n2", "host", "memory_GiB", 1952, 1952);
  nodes.read("n3", "mlx5_0:1", "port_Gbs", 200, 200);
  nodes.read("n4", "mlx5_0:1", "port_state", 1, 1);
  nodes.read("n4", "mlx5_0:1", "port_Gbs", 10, 10);
  EXPECT_THAT(nodes.found(), UnorderedElementsAre(
                                 "mismatch n0 GPU 0, GPU 1, GPU 2, GPU 3", "mismatch n1!",
                                 "mismatch n2", "mismatch n3 mlx5_0:1!", "mismatch n4 mlx5_0:1!"));
}

TEST(NodeFindings, OfTwoNodesThatDifferNeitherIsDrained) {
  MadeNodes nodes(2);
  nodes.change("n0", "host", "state", [](Case& one) { one.key.axes["is.driver"] = "2"; });
  nodes.read("n1", "mlx5_0:1", "port_Gbs", 200, 200);
  EXPECT_THAT(nodes.found(), ElementsAre("mismatch n0", "mismatch n1", "mismatch n1 mlx5_0:1"));
}

TEST(Prometheus, LabelsStayTextAndRatesAreInBaseUnits) {
  MadeNodes nodes(1, 1, 1);
  nodes.change("n0", "", "", [](Case& one) { one.key.axes[keys::node] = "a\"b\\c\n\xff"; });
  EXPECT_THAT(
      prometheus_text(nodes.run, "node", 1700000000),
      AllOf(HasSubstr("\nmoebench_last_run_timestamp_seconds{command=\"node\"} 1700000000\n"),
            HasSubstr(R"(moebench_part_bytes_per_second{command="node",node="a\"b\\c%0A%FF",)"
                      R"(part="GPU 0",test="to_gpu"} 55000000000)")));
}

}  // namespace
}  // namespace moebench::test
