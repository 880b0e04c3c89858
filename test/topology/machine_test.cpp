#include "topology/machine.hpp"

#include <future>
#include <thread>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "samples.hpp"
#include "topology/binding.hpp"

namespace moebench::test {
namespace {

std::vector<int> numa_of(const std::vector<PciDevice>& devices) {
  std::vector<int> nodes;
  nodes.reserve(devices.size());
  for (const PciDevice& device : devices) nodes.push_back(device.numa);
  return nodes;
}

std::string hwloc_refusal(const std::string& text) {
  return refusal([&] { parse_machine(text, "node.xml"); });
}

TEST(Machine, ReadsProcessorsMemoryAndDevices) {
  const Machine machine = parse_machine(sample_text("node.hwloc.xml"), "sample");
  EXPECT_EQ(
      describe_machine(machine),
      "Example CPU, 2 packages, 4 cores, 8 CPUs, 2 NUMA nodes, 16 GiB, 2 x Example GPU, 1 NIC");
  EXPECT_EQ(machine.cache_bytes, 2 * mib);
  EXPECT_THAT(machine.cores[1], ElementsAre(1, 5));
  EXPECT_THAT(machine.numa_nodes[1].cpus, ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(numa_of(machine.gpus), ElementsAre(1, 0));
  EXPECT_EQ(machine.gpus[0].bus_id, "0000:41:00.0");
  EXPECT_EQ(machine.gpus[0].pcie_bytes_per_second, 16e9);
  EXPECT_EQ(machine.nics[0].name, "mlx5_0");
  EXPECT_EQ(cores_in(machine, std::vector{0, 4, 2, 99}), 2U);
  EXPECT_THAT(numa_nodes_of(machine, std::vector{7, 0, 4}), ElementsAre(0, 1));
  EXPECT_EQ(sole_numa_node(machine, std::vector{0, 2}), -1);
}

TEST(Machine, KeepsCpusThatACgroupWithholds) {
  const Machine machine =
      parse_machine(replaced(sample_text("node.hwloc.xml"), R"(allowed_cpuset="0xff")",
                             R"(allowed_cpuset="0x3")"),
                    "sample");
  EXPECT_EQ(machine.cores.size(), 4U);
  EXPECT_THAT(machine.allowed_cpus, ElementsAre(0, 1));
}

TEST(Machine, ExtraMemoryIsNoCpusOwnNode) {
  const Machine machine{.numa_nodes = {{0, {0, 1, 2, 3}}, {1, {0, 1}}, {2, {2, 3}}, {3, {0, 1}}}};
  EXPECT_THAT(numa_nodes_of(machine, std::vector{0, 1, 2, 3}), ElementsAre(1, 2));
}

TEST(Machine, RefusesBadXmlWithTheCause) {
  const std::string good = sample_text("node.hwloc.xml");
  EXPECT_THAT(hwloc_refusal(""), HasSubstr("node.xml is not hwloc XML: it is empty"));
  EXPECT_THAT(hwloc_refusal("{\"a\": 1}"), HasSubstr("no complete XML tag"));
  EXPECT_THAT(hwloc_refusal("<system/>"), HasSubstr("its root is <system>"));
  EXPECT_THAT(hwloc_refusal(good.substr(0, good.find("<info") + 9)),
              HasSubstr("node.xml:7: the XML is truncated"));
  EXPECT_THAT(hwloc_refusal(replaced(good, "</object>", "</thing>")), HasSubstr("is broken"));
  EXPECT_THAT(hwloc_refusal(good + good), HasSubstr("a second document"));
  EXPECT_THAT(hwloc_refusal(replaced(good, "\"2.0\"", "\"9.0\"")), HasSubstr("9.0, too new"));
  EXPECT_THAT(hwloc_refusal("<topology version=\"2.0\"><a/></topology>"), HasSubstr("no machine"));
  EXPECT_THAT(hwloc_refusal(replaced(good, R"(complete_cpuset="0x33")", "")),
              HasSubstr("node.xml:6: an object needs both cpuset and complete_cpuset"));
  EXPECT_THAT(hwloc_refusal(replaced(good, "0x33", ",0x33")), HasSubstr("not a hexadecimal mask"));
}

TEST(Machine, RealFilesGiveTheirShape) {
  SKIP_WITHOUT_DATA();
  const Machine cpusets = real_machine("16amd64-8n2c-cpusets");
  EXPECT_EQ(describe_machine(cpusets), "6 packages, 10 cores, 5 NUMA nodes, 40 GiB");
  EXPECT_EQ(format_ranges(cpusets.allowed_cpus), "0-3,5-6,12-15");
  EXPECT_THAT(numa_nodes_of(cpusets, cpusets.allowed_cpus), ElementsAre(1, 2, 3));
  EXPECT_FALSE(cpusets.devices_known);

  const Machine offlines = real_machine("16em64t-4s2c2t-offlines");
  EXPECT_EQ(describe_machine(offlines), "4 packages, 6 cores, 7 CPUs, 1 NUMA node");
  EXPECT_EQ(format_ranges(offlines.allowed_cpus), "0-1,3-4,6,12,15");

  const Machine pci = real_machine("24em64t-2n6c2t-pci");
  EXPECT_THAT(describe_machine(pci), HasSubstr("2 packages, 12 cores, 24 CPUs, 2 NUMA nodes"));
  EXPECT_THAT(numa_of(pci.gpus), ElementsAre(0, 1, 1));
  EXPECT_THAT(numa_of(pci.nics), ElementsAre(0, 0, 0));
  EXPECT_EQ(pci.nics[2].name, "eth2 ib0 mlx4_0");

  const Machine dgx = real_machine("nvidiaDGX2");
  EXPECT_THAT(describe_machine(dgx), HasSubstr("16 x Tesla V100-SXM3-32GB-H"));
  EXPECT_THAT(numa_of(dgx.gpus), ElementsAre(0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1));
  EXPECT_EQ(dgx.cache_bytes, 4 * (32 * kib + mib) + 2 * (33 * mib));

  const Machine power = real_machine("power8gpudistances");
  EXPECT_THAT(describe_machine(power), HasSubstr("2 packages, 8 cores, 16 CPUs, 2 NUMA nodes"));
  EXPECT_THAT(numa_of(power.gpus), ElementsAre(0, 0, 1, 1));
}

TEST(Machine, RealFormat3IsReadOrCalledTooNew) {
  SKIP_WITHOUT_DATA();
  try {
    EXPECT_EQ(real_machine("nvidiaDGX2.format3").gpus.size(), 16U);
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), HasSubstr("format 3.0, too new for this build's hwloc 2"));
  }
}

TEST(Binder, MovesEveryThreadAndBack) {
  const Binder binder;
  const std::vector<int> before = binder.current_cpus();
  if (before.size() < 2) GTEST_SKIP() << "on one CPU there is nowhere to move";
  const Machine machine = parse_machine(live_hwloc_xml(), "this node");
  ASSERT_GE(cores_in(machine, before), 1U);
  EXPECT_THAT(machine.allowed_cpus, ::testing::IsSupersetOf(before));

  // current_cpus() unites all threads, so it would show one that was left behind.
  std::promise<void> done;
  std::thread other([&] { done.get_future().wait(); });
  binder.bind(std::vector{before.back()});
  EXPECT_THAT(binder.current_cpus(), ElementsAre(before.back()));
  done.set_value();
  other.join();
  binder.bind(before);
  EXPECT_EQ(binder.current_cpus(), before);
}

TEST(Binder, NamesTheFixWhenRefused) {
  const Binder binder;
  EXPECT_THAT(
      [&] { binder.bind(std::vector{100'000}); },
      ::testing::ThrowsMessage<RunError>(AllOf(HasSubstr("100000"), HasSubstr("--bind none"))));
}

}  // namespace
}  // namespace moebench::test
