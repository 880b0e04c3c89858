#include <sched.h>

#include "base/strings.hpp"
#include "record/run.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// On one core, so that a test takes as long on any machine and a lone node has no like parts.
Words on_one_core() { return {"taskset", "-c", std::to_string(sched_getcpu())}; }

Words with_bad_hardware(const std::string& fault) {
  return {"LD_PRELOAD=" BAD_HARDWARE_LIBRARY, fault,
          "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"};
}

class NodeCommand : public testing::Test {
 protected:
  /// This machine's own ports and counters stay out of it.
  Words node(const Words& environment, const std::string& options,
             const std::string& program = moebench_path()) const {
    return Words{"env", "MOEBENCH_SYSFS=" + scratch_.path("sys"), "CUDA_VISIBLE_DEVICES="} +
           environment + Words{program, "node", "--out", scratch_.path("run")} +
           split(options, ' ');
  }
  int start(const Words& command) {
    fs::remove_all(scratch_.path("run"));
    outcome_ = run_program(command);
    return outcome_.status;
  }
  int alone(const Words& environment, const std::string& options = "--samples 1 --warmup 0") {
    return start(on_one_core() + node(environment, options));
  }
  /// Two ranks, which take themselves for the hosts n0 and n1.
  int on_two_hosts(const Words& first, const Words& second, const std::string& options) {
    const auto host = [&](const std::string& name, const Words& environment) {
      return Words{"unshare", "--uts", "sh", "-c", "hostname " + name + R"( && exec "$@")", "sh"} +
             node(environment, options);
    };
    const Words mpirun = launcher(1);
    return start(on_one_core() + mpirun + Words{"--bind-to", "none"} + host("n0", first) +
                 Words{":", mpirun[mpirun.size() - 2], "1"} + host("n1", second));
  }

  Rows table(const std::string& name) const { return read_csv(scratch_.path("run/" + name)); }
  Rows findings(const Row& wanted = {}) const {
    return where(table("health/findings.csv"), wanted);
  }
  std::string detail(const std::string& kind, const std::string& part) const {
    return only(findings(), {{"kind", kind}, {"peer", part}}).at("detail");
  }
  std::string verdict() const { return table("health/nodes.csv").at(0).at("verdict"); }
  bool multiplies() const { return !where(table("node/rates.csv"), {{"test", "product"}}).empty(); }

  void write_port(const std::string& name, const Texts& files) const {
    for (const auto& [file, text] : files)
      scratch_.write(fmt::format("sys/class/infiniband/{}/ports/1/{}", name, file), text + '\n');
  }

  Scratch scratch_;
  Outcome outcome_;
};

#define SKIP_WITHOUT_HOST_NAMES()                            \
  if (run_program({"unshare", "--uts", "true"}).status != 0) \
  GTEST_SKIP() << "giving ranks host names of their own needs root"

TEST_F(NodeCommand, ALoneNodePassesWithoutALauncherAndSaysThatItsSpeedWasNotJudged) {
  ASSERT_EQ(alone({}, "--samples 3"), 0) << outcome_.out << outcome_.err;
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(outcome_.out, HasSubstr("NOT JUDGED"));
  EXPECT_GT(number(only(table("node/rates.csv"), {{"test", "memory"}}), "rate"), 0);
  EXPECT_EQ(only(table("summary.csv"), {{"op", "memory"}}).at("samples"), "3");
}

TEST_F(NodeCommand, FindsABrokenAddressLine) {
  EXPECT_EQ(alone(with_bad_hardware("BAD_MEMORY=1")), 1) << outcome_.out << outcome_.err;
  EXPECT_THAT(only(findings(), {{"kind", "wrong_result"}}).at("detail"),
              HasSubstr("memory: on CPU"));
  EXPECT_EQ(verdict(), "drain");
}

TEST_F(NodeCommand, ABurnInFindsOneWrongProductThatTheShortTestMisses) {
  ASSERT_EQ(alone(with_bad_hardware("LOST_PRODUCT=9")), 0) << outcome_.out << outcome_.err;
  if (!multiplies()) GTEST_SKIP() << "this build has no oneDNN";
  EXPECT_EQ(alone(with_bad_hardware("LOST_PRODUCT=9"), "--samples 1 --warmup 0 --duration 1ms"), 1);
  EXPECT_THAT(only(findings(), {{"kind", "wrong_result"}}).at("detail"),
              AllOf(HasSubstr("product: on CPU"), HasSubstr("wrong in 1 of")));
}

TEST_F(NodeCommand, NamesTheSlowOneOfTwoHostsAndNeitherOfTwoSoundOnes) {
  SKIP_WITHOUT_HOST_NAMES();
  ASSERT_EQ(on_two_hosts({}, {}, "--samples 3"), 0) << outcome_.out << outcome_.err;
  EXPECT_EQ(where(table("health/nodes.csv"), {{"verdict", "good"}}).size(), 2);
  if (!multiplies()) GTEST_SKIP() << "this build has no oneDNN";
  EXPECT_EQ(on_two_hosts({}, with_bad_hardware("SLOW_PRODUCTS=20"), "--samples 2 --warmup 0"), 1);
  ASSERT_EQ(findings().size(), 1) << outcome_.out;
  EXPECT_EQ(findings()[0].at("kind"), "slow_compute");
  EXPECT_EQ(only(table("health/nodes.csv"), {{"verdict", "drain"}}).at("node"), "n1");
}

TEST_F(NodeCommand, ReadsPortsAndTheirCountersFromSysfs) {
  const Texts sound{{"state", "4: ACTIVE"},
                    {"rate", "400 Gb/sec (4X NDR)"},
                    {"counters/symbol_error", "12"},
                    {"counters/link_downed", "N/A (no PMA)"}};
  for (const char* name : {"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3", "mlx5_4"})
    write_port(name, sound);
  write_port("mlx5_2", {{"state", "1: DOWN"}, {"rate", ""}});
  write_port("mlx5_3", {{"state", "2: INIT"}});
  write_port("mlx5_4", {{"counters/symbol_error", "65535"}});
  // A number that rises by itself.
  fs::create_symlink("/proc/uptime",
                     scratch_.path("sys/class/infiniband/mlx5_1/ports/1/counters/port_rcv_errors"));
  scratch_.write("sys/devices/system/edac/mc/mc0/ue_count", "2\n");
  EXPECT_EQ(alone({}), 1) << outcome_.out << outcome_.err;
  EXPECT_THAT(detail("counter_rose", "mlx5_1:1"), HasSubstr("port_rcv_errors rose"));
  EXPECT_THAT(detail("bad_state", "mlx5_3:1"), HasSubstr("subnet manager"));
  EXPECT_THAT(detail("bad_state", "mlx5_4:1"), HasSubstr("symbol_error is full"));
  EXPECT_THAT(detail("bad_state", ""), HasSubstr("ecc_uncorrected was already 2"));
  EXPECT_EQ(findings().size(), 4);
  EXPECT_EQ(verdict(), "suspect");
  const Row rate = only(table("node/states.csv"), {{"part", "mlx5_0:1"}, {"reading", "port_Gbs"}});
  EXPECT_EQ(rate.at("after"), "400");
}

TEST_F(NodeCommand, RefusesBadOptionsBeforeItMeasures) {
  for (const auto& [options, cause] : Texts{{"--duration soon", "--duration"},
                                            {"--prometheus " + scratch_.path(), "not a plain file"},
                                            {"--backend mpi", "--backend"}}) {
    EXPECT_EQ(alone({}, options), 2) << options;
    EXPECT_THAT(outcome_.err, HasSubstr(cause));
    EXPECT_FALSE(fs::exists(scratch_.path("run")));
  }
}

#ifdef SIM_NVML_LIBRARY

Words with_nvml(int gpus, const std::string& faults) {
  return {"LD_LIBRARY_PATH=" + fs::path(SIM_NVML_LIBRARY).parent_path().string(),
          fmt::format("MOEBENCH_SIM_GPUS={}", gpus), "MOEBENCH_SIM_NVML=" + faults};
}

TEST_F(NodeCommand, FindsEachFaultThatNvmlReports) {
  EXPECT_EQ(alone(with_nvml(16,
                            "1.uncorrected=+ 2.corrected=+ 2.remapped=+ 2.replays=+ 3.width=8 "
                            "4.remap_pending=1 5.remap_failed=1 6.lost=0>1 7.links=18>16 "
                            "8.recoveries=+ 8.bad_packets=+ 9.blackwell=1 9.recoveries=+ "
                            "9.bad_packets=+ 10.hot=1 10.clock=345 10.temperature=92 11.old=1 "
                            "11.brake=1 11.warm=1 11.slowdown=1 12.firmware=99 13.ecc=0 "
                            "14.power=400000 15.generation=3")),
            1);
  EXPECT_THAT(findings({{"peer", "GPU 0"}}), IsEmpty());
  for (const auto& [kind, gpu, words] : std::vector<std::tuple<const char*, int, const char*>>{
           {"counter_rose", 1, "ecc_uncorrected rose by 5"},
           {"counter_rose", 2, "ecc_corrected rose by 5"},
           {"counter_rose", 2, "remapped_rows rose by 5"},
           {"counter_rose", 2, "pcie_replays rose by 5"},
           {"bad_state", 3, "8 of 16 lanes"},
           {"bad_state", 4, "still in use"},
           {"bad_state", 5, "no spare rows"},
           {"bad_state", 6, "does not answer"},
           {"bad_state", 7, "16 of its 18 NVLinks"},
           {"counter_rose", 8, "nvlink_recoveries rose by 5"},
           {"counter_rose", 8, "nvlink_errors rose by 5"},
           {"counter_rose", 9, "nvlink_recoveries rose by 5"},
           {"counter_rose", 9, "nvlink_errors rose by 5"},
           {"throttled", 10, "for heat, by the hardware, to 345 of 1980 MHz at 92 C"},
           {"throttled", 11, "slowdown and for heat, by the driver and for the power supply's"},
           {"mismatch", 12, "firmware is 96.00.99, and that of 15 others is 96.00.74"},
           {"mismatch", 13, "ECC mode is 0"},
           {"mismatch", 14, "power limit in mW is 400000"},
           {"mismatch", 15, "PCIe generation is 3"}}) {
    EXPECT_THAT(detail(kind, fmt::format("GPU {}", gpu)), HasSubstr(words));
  }
  EXPECT_EQ(verdict(), "drain");
}

TEST_F(NodeCommand, GpusThatCudaCannotUseAreNotPassedInSilence) {
  EXPECT_EQ(alone(with_nvml(2, "")), 0) << outcome_.out << outcome_.err;
  EXPECT_EQ(where(table("summary.csv"), {{"backend", "gpu"}, {"status", "skipped"}}).size(), 2);
  EXPECT_EQ(verdict(), "untested");
  EXPECT_EQ(alone(with_nvml(2, ""), "--samples 1 --warmup 0 --system h100-sxm"), 1);
  EXPECT_THAT(detail("mismatch", ""), HasSubstr("of the 8 GPUs of --system"));
}

#else
TEST_F(NodeCommand, FindsEachFaultThatNvmlReports) {
  GTEST_SKIP() << "no nvml.h of CUDA 12.8 or later was found; set NVML_INCLUDE_DIR";
}
#endif

#ifdef MOEBENCH_SIM_PROGRAM

class NodeOnGpus : public NodeCommand {
 protected:
  Words simulated(const Words& environment, const std::string& more = "") const {
    return node(Words{"MOEBENCH_SIM_GPUS=3", "CUDA_VISIBLE_DEVICES=0,1,2"} + environment,
                "--samples 1 --warmup 0" + more, MOEBENCH_SIM_PROGRAM);
  }
  Words tests_of(const std::string& gpu, const std::string& status) const {
    return mapped(where(table("summary.csv"), {{"part", gpu}, {"status", status}}),
                  [](const Row& row) { return row.at("op"); });
  }
};

TEST_F(NodeOnGpus, OneProcessTestsEveryGpuAndBurnsThemIn) {
  ASSERT_EQ(start(on_one_core() + simulated({}, " --duration 1ms")), 0)
      << outcome_.out << outcome_.err;
  for (const char* gpu : {"GPU 0", "GPU 1", "GPU 2"})
    EXPECT_THAT(tests_of(gpu, "ok"), ElementsAre("product", "memory", "to_gpu", "from_gpu"));
  EXPECT_THAT(outcome_.out, AllOf(HasSubstr("SIMULATED"), HasSubstr("The burn-in checked")));
  EXPECT_THAT(outcome_.err, Not(HasSubstr("simulator refuses")));
}

TEST_F(NodeOnGpus, RanksShareOutTheGpusAndOnlyTheBadOneIsNamed) {
  const Words mpirun = launcher(1);
  EXPECT_EQ(
      start(on_one_core() + mpirun + simulated({}) + Words{":", mpirun[mpirun.size() - 2], "1"} +
            simulated({"MOEBENCH_SIM_DROP=cublasGemmEx"})),
      1)
      << outcome_.out << outcome_.err;
  ASSERT_EQ(findings().size(), 1);
  EXPECT_THAT(detail("wrong_result", "GPU 1"), HasSubstr("of the dense product"));
}

TEST_F(NodeOnGpus, CopiesThatDoNotArriveAreFound) {
  EXPECT_EQ(start(on_one_core() + simulated({"MOEBENCH_SIM_DROP=cudaMemcpyAsync"})), 1);
  EXPECT_THAT(tests_of("GPU 2", "wrong"), testing::IsSupersetOf({"from_gpu"})) << outcome_.out;
}

TEST_F(NodeOnGpus, AGpuThatFailsIsAFindingAndABusyOneIsSkipped) {
  EXPECT_EQ(start(on_one_core() + simulated({"MOEBENCH_SIM_FAIL=cublasGemmEx"})), 1)
      << outcome_.err;
  EXPECT_THAT(detail("wrong_result", "GPU 0"), HasSubstr("the test failed"));
  EXPECT_EQ(start(on_one_core() + simulated({"MOEBENCH_SIM_MEMORY_MIB=1"})), 0) << outcome_.err;
  EXPECT_THAT(outcome_.out, HasSubstr("another process holds the GPU"));
}

TEST_F(NodeOnGpus, TheSystemGivesTheNominalRates) {
  start(on_one_core() + simulated({}, " --system a100-sxm"));
  std::map<std::string, double> nominal;
  for (const Case& one : load_run(scratch_.path("run")).cases) {
    if (one.key.axis(keys::part) == "GPU 1") nominal[one.key.op] = one.fact(keys::nominal_rate);
  }
  EXPECT_THAT(nominal,
              UnorderedElementsAre(std::pair("product", 312e12), std::pair("memory", 2039e9),
                                   std::pair("to_gpu", 32e9), std::pair("from_gpu", 32e9)));
}

#endif

}  // namespace
}  // namespace moebench::test
