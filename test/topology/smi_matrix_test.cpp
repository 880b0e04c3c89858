#include "topology/smi_matrix.hpp"

#include "samples.hpp"
#include "topology/sources.hpp"

namespace moebench::test {
namespace {

NodeTopology topology_of(const std::vector<std::string>& texts) {
  TopologySources sources;
  for (const std::string& text : texts) add_source(sources, {"m.txt", text}, nullptr);
  return read_topology(sources);
}

/// Each GPU as "NUMA node:CPUs", each NIC as "name@NUMA node", and the links a pair.
std::string gist(const std::string& text) {
  const NodeTopology found = topology_of({text});
  std::string gist;
  for (const PciDevice& gpu : found.machine.gpus)
    gist += fmt::format("{}:{} ", gpu.numa, format_ranges(gpu.cpus));
  for (const PciDevice& nic : found.machine.nics) gist += fmt::format("{}@{} ", nic.name, nic.numa);
  return gist + fmt::format("{}", found.links.links_per_gpu_pair.value_or(-1));
}

std::string uniform_matrix(int gpus, const std::string& path) {
  std::string text;
  for (int row = 0; row < gpus; ++row) {
    text += fmt::format("GPU{}", row);
    for (int column = 0; column < gpus; ++column) text += '\t' + (row == column ? " X " : path);
    text += '\n';
  }
  return text;
}

TEST(SmiMatrix, PastesReadAlike) {
  const std::string head = "GPU0 GPU1 mlx5_0 mlx5_3 CPU Affinity NUMA Affinity";
  const std::string first = "GPU0 X NV2 NODE SYS 0-3,8 0";
  const std::string second = "GPU1 NV2 X SYS PIX 4-7 1";
  const auto lines = [&](const std::string& prefix) {
    return prefix + head + '\n' + prefix + first + '\n' + prefix + second + '\n';
  };
  const auto between_cells = [&](const char* gap) { return join(split(lines(""), ' '), gap); };
  for (const std::string& text : std::vector<std::string>{
           lines(""), lines("# "), lines("node1: "), lines("[1,0]<stdout>:"), lines("17 "),
           between_cells("\t"), between_cells("\u00a0 "), between_cells(" | "),
           "\t\x1b[4m" + replaced(lines(""), "\n", "\x1b[0m\n"),
           "\t\ufffd[4m" + replaced(lines(""), "\n", "\ufffd[0m\n"), one_line(lines("")),
           replaced(lines(""), "NODE SYS", "NODESYS"),
           replaced(replaced(lines(""), " SYS 0-3", "\nSYS 0-3"), " mlx5_3", "\nmlx5_3"),
           "GPU 0: H100\nGPU 1: H100\nGPU5 hangs\nGPU Topology:\n" + lines("") + "\n2 warnings\n",
           " GPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n" + lines("") + "mlx5_0 NODE SYS X SYS\n",
           replaced(lines(""), "mlx5_0 mlx5_3", "NIC0 NIC1") + "\n NIC0: mlx5_0\n NIC1: mlx5_3"}) {
    EXPECT_EQ(gist(text), "0:0-3,8 1:4-7 mlx5_0@0 mlx5_3@1 2") << text;
  }
}

TEST(SmiMatrix, AffinitiesMayBeAbsent) {
  const std::string head = "\tGPU0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\nGPU0\t X \t";
  EXPECT_EQ(gist(head + "0-7\t\tN/A\t\tN/A"), "-1:0-7 -1");
  EXPECT_EQ(gist(head + "0-7\t0-1\t\tN/A"), "-1:0-7 -1");
  EXPECT_EQ(gist(head + "0-7\t0\t\t2"), "0:0-7 -1");
  EXPECT_EQ(gist(head + "5\t1\t\tN/A"), "1:5 -1");
  EXPECT_EQ(gist(head + "\t1\t\tN/A"), "1: -1");
  EXPECT_EQ(gist(head + "\t\t\tN/A"), "-1: -1");
  EXPECT_EQ(gist("GPU0 GPU1 CPU Affinity\nGPU0 X SOC 0-0,8-8\nGPU1 SOC X 4"), "-1:0,8 -1:4 0");
}

TEST(SmiMatrix, MoreLinksToPeersThanAGpuHasMeanSwitches) {
  const auto switched = [](const std::vector<std::string>& texts) {
    return topology_of(texts).links.switched;
  };
  EXPECT_TRUE(switched({uniform_matrix(8, "NV18")}));
  EXPECT_TRUE(switched({uniform_matrix(16, "NV6")}));
  EXPECT_FALSE(switched({uniform_matrix(4, "NV6")}));
  EXPECT_TRUE(switched({uniform_matrix(3, "NV1"), "GPU 0: A\n Link 0: 25 GB/s\n"}));
}

TEST(SmiMatrix, AddsToOtherSourcesButYieldsToADump) {
  const std::string matrix = uniform_matrix(2, "NV2");
  const std::string status = sample_text("node.nvlink.txt");
  EXPECT_EQ(topology_of({status + matrix}).links.pair_bytes_per_second, 51e9);
  const NodeTopology found = topology_of({matrix, sample_text("node.hwloc.xml"), status});
  EXPECT_EQ(found.links.pair_bytes_per_second, 51e9);
  EXPECT_EQ(found.machine.gpus[0].numa, 1);
  EXPECT_EQ(topology_of({matrix, sample_text("node.nccl.xml")}).links.links_per_gpu_pair, 3);
  EXPECT_THAT(topology_of({matrix + matrix}).notes, ElementsAre(HasSubstr("2 matrices")));
}

TEST(SmiMatrix, APartIsRefused) {
  const std::string text = sample_text("node.matrix.txt");
  const auto why = [](const std::string& part) { return refusal([&] { topology_of({part}); }); };
  EXPECT_THAT(why(text.substr(0, text.find("\nGPU2"))),
              HasSubstr("m.txt:3: the matrix ends after the row of GPU1"));
  EXPECT_THAT(why(text.substr(0, text.find("\t X \t16"))), HasSubstr("m.txt:5: the row of GPU3"));
  EXPECT_THAT(why(" GPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n"), HasSubstr("'nvidia-smi topo -m'"));
}

}  // namespace
}  // namespace moebench::test
