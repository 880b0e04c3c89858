#include <filesystem>

#include "samples.hpp"
#include "topology/node_topology.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

/// An empty text stands for no file.
NodeTopology topology(const std::string& nccl, const std::string& status = "",
                      const std::string& hwloc = "") {
  const auto source = [](const char* name, const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(TopologyText{name, text});
  };
  return read_topology(
      {source("node.xml", hwloc), source("topo.xml", nccl), source("status.txt", status)});
}

std::string figures(const NodeTopology& found) {
  const auto show = [](const auto& value, double unit = 1) {
    return value ? fmt::format("{:g}", static_cast<double>(*value) / unit) : "?";
  };
  const LinkSummary& links = found.links;
  return fmt::format("{} GPUs, {} entries, {} x {} = {}, {} inactive", show(links.gpus),
                     show(links.directed_xml_entries), show(links.links_per_gpu_pair),
                     show(links.link_bytes_per_second, 1e9), show(links.pair_bytes_per_second, 1e9),
                     show(links.inactive_links));
}

/// One digit a device: its NUMA node, or '-'.
std::string homes(const std::vector<PciDevice>& devices) {
  std::string digits;
  for (const PciDevice& device : devices)
    digits += device.numa < 0 ? "-" : std::to_string(device.numa);
  return digits;
}

/// A dump whose GPU i has the bus id "gi" and the i-th of `links` inside it.
std::string dump(const std::vector<std::string>& links) {
  std::string xml = R"(<system><cpu numaid="0">)";
  for (std::size_t i = 0; i < links.size(); ++i) {
    xml += fmt::format(R"(<pci busid="g{0}"><gpu dev="{0}">{1}</gpu></pci>)", i, links[i]);
  }
  return xml + "</cpu></system>";
}

std::string link(const std::string& target, int count, const std::string& kind = "0x030200") {
  return fmt::format(R"(<nvlink target="{}" count="{}" tclass="{}"/>)", target, count, kind);
}

TEST(Links, EachSourceAddsWhatItKnows) {
  const std::string nccl = sample_text("node.nccl.xml");
  const std::string status = sample_text("node.nvlink.txt");
  const std::string hwloc = sample_text("node.hwloc.xml");
  EXPECT_EQ(figures(topology("")), "? GPUs, ? entries, ? x ? = ?, ? inactive");
  EXPECT_EQ(figures(topology(nccl)), "2 GPUs, 2 entries, 3 x ? = ?, ? inactive");
  EXPECT_EQ(figures(topology("", status)), "2 GPUs, ? entries, ? x 25.5 = ?, 2 inactive");
  EXPECT_EQ(figures(topology("", "", hwloc)), "2 GPUs, ? entries, ? x ? = 75, ? inactive");
  const NodeTopology all = topology(nccl, status, hwloc);
  EXPECT_EQ(figures(all), "2 GPUs, 2 entries, 3 x 25.5 = 76.5, 2 inactive");
  EXPECT_EQ(all.machine.cores.size(), 4U);
  EXPECT_EQ(homes(all.machine.gpus), "10");
  EXPECT_EQ(all.machine.nics[0].port_bytes_per_second, 25e9);
  EXPECT_NEAR(*all.machine.gpus[0].pcie_bytes_per_second, 31.5e9, 0.01e9);
  EXPECT_TRUE(all.notes.empty());
  EXPECT_THAT(topology(dump({"", "", ""}), status).notes, ElementsAre(HasSubstr("the same node")));
}

TEST(Links, SwitchLinksAddUpAndTheWeakerGpuDecides) {
  const std::string whole = link("s0", 4, "0x068000") + link("s1", 5, "0x068000");
  const NodeTopology found =
      topology(dump({whole, whole, R"(<nvlink count="7" tclass="0x068000"/>)"}));
  EXPECT_THAT(found.links.matrix,
              ElementsAre(ElementsAre(0, 9, 7), ElementsAre(9, 0, 7), ElementsAre(7, 7, 0)));
  EXPECT_THAT(topo_text(found, {}), AllOf(HasSubstr("7, through NVSwitch"), HasSubstr("to 2")));

  const std::string switched = replaced(sample_text("node.hwloc.xml"), "0300 [1a03", "0680 [10de");
  EXPECT_EQ(topology("", sample_text("node.nvlink.txt"), switched).links.links_per_gpu_pair, 3);
}

TEST(Links, OnlyLinksBetweenListedGpusCount) {
  const auto per_pair = [](const std::vector<std::string>& links) {
    return topology(dump(links)).links.links_per_gpu_pair;
  };
  EXPECT_EQ(per_pair({"", ""}), 0);
  EXPECT_EQ(per_pair({link("G1", 12), link("g0", 12), "", ""}), 12);
  EXPECT_EQ(per_pair({link("g1", 2) + link("g9", 6), link("g0", 2) + link("g9", 6)}), 2);
  EXPECT_EQ(per_pair({link("host", 3, "0x068001"), link("host", 3, "0x068001")}), 0);
  EXPECT_EQ(per_pair({link("g0", 12), link("g1", 12)}), std::nullopt);
  EXPECT_EQ(per_pair({link("s0", 18, "0x068000")}), std::nullopt);
}

TEST(Links, GpusKeepTheirNumbersUnlessThoseCollide) {
  const std::string two = dump({"", ""});
  const Machine renumbered = topology(replaced(two, R"(dev="0")", R"(dev="5")")).machine;
  EXPECT_EQ(renumbered.gpus[1].index, 5);
  EXPECT_EQ(renumbered.gpus[1].bus_id, "g0");
  EXPECT_EQ(topology(replaced(two, R"(dev="1")", R"(dev="0")")).machine.gpus[1].index, 1);
}

TEST(Links, ADumpOfSeveralHostsGivesTheFirst) {
  const NodeTopology found = topology(R"(<system>
    <cpu host_hash="0x1" numaid="0"><pci busid="g0"><gpu dev="0"/></pci></cpu>
    <cpu host_hash="0x2" numaid="0"><pci busid="g0"><gpu dev="0"/></pci></cpu></system>)");
  EXPECT_EQ(found.links.gpus, 1U);
  EXPECT_THAT(found.notes, ElementsAre(HasSubstr("covers 2 hosts")));
}

TEST(Links, EntitiesAreNotExpanded) {
  const std::string xml = R"(<!DOCTYPE system [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>
    <system><cpu numaid="0"><nic><net name="&b;"/></nic></cpu></system>)";
  EXPECT_EQ(topology(xml).machine.nics.at(0).name, "&b;");
}

TEST(Links, StatusSurvivesPromptsAndPrefixes) {
  EXPECT_EQ(figures(topology("",
                             "$ nvidia-smi nvlink --status\ngpu01: GPU 0: X (UUID: GPU-1)\n"
                             "gpu01: \t Link 0:\u00a025 GB/s\n\ngpu01: \t Link 1: <inactive>")),
            "1 GPUs, ? entries, ? x 25 = ?, 1 inactive");
  const NodeTopology down = topology(
      "", "GPU 0: X\nNVML: Unable to retrieve NVLink information as all links are inActive\n");
  EXPECT_EQ(down.links.inactive_links, std::nullopt);
  EXPECT_THAT(topo_text(down, {}), HasSubstr("-  all\n"));
}

TEST(Links, BadInputNamesFileLineAndCause) {
  const std::string nccl = sample_text("node.nccl.xml");
  const std::string status = sample_text("node.nvlink.txt");
  const auto why = [](const std::string& xml, const std::string& text = "") {
    return refusal([&] { topology(xml, text); });
  };
  EXPECT_THAT(why(replaced(nccl, "count=\"3\"", "count=\"-3\"")),
              HasSubstr("topo.xml:7: <nvlink> has count=\"-3\""));
  EXPECT_THAT(why("<system><planet/></system>"), HasSubstr("holds no <cpu>"));
  EXPECT_THAT(why(dump(std::vector<std::string>(1025))), HasSubstr("too many for one node"));
  EXPECT_THAT(why("", nccl), HasSubstr("status.txt is not NVLink status"));
  EXPECT_THAT(why("", status + status), HasSubstr("status.txt:11: 'GPU 0"));
  EXPECT_THAT(why("", status + "Link 0: 25 GB/s"), HasSubstr("repeats a link"));
  EXPECT_THAT(why("", "GPU 0: X\n Link 0: 25.7"),
              HasSubstr("status.txt:2: 'Link 0: 25.7' has neither"));
  EXPECT_THAT(why("", "GPU 0: X\n Link 0, P2P is supported: true"), HasSubstr("no link's status"));
  EXPECT_THAT(why("", "Link 0: 25 GB/s"), HasSubstr("before any GPU"));
  EXPECT_THAT(read_topology({.nvlink_status = TopologyText{"tool", "?"}, .gathered = true}).notes,
              ElementsAre(HasSubstr("tool is not NVLink status")));
}

TEST(Links, AnOddAttributeCostsOnlyItsValue) {
  const std::string nccl = sample_text("node.nccl.xml");
  for (const auto& [from, to, note] :
       {std::tuple{"00000033", "0-3", "topo.xml:3: <cpu> has affinity"},
        {"0x060400", "bridge", "topo.xml:4: <pci> has class"},
        {"numaid=\"0", "numaid=\"any", "<cpu> has numaid"},
        {" dev=\"1", " dev=\"4294967295", "<gpu> has dev"},
        {"speed=\"200000", "speed=\"200000000", "<net> has speed=\"200000000\""}}) {
    const NodeTopology found = topology(replaced(nccl, from, to));
    EXPECT_EQ(figures(found), "2 GPUs, 2 entries, 3 x ? = ?, ? inactive");
    EXPECT_THAT(found.notes, ElementsAre(HasSubstr(note)));
    EXPECT_EQ(found.machine.nics.at(0).port_bytes_per_second.has_value(), *from != 's');
  }
}

TEST(Links, RealNcclFilesGiveTheirAnswers) {
  SKIP_WITHOUT_DATA();
  struct Answer {
    std::string file, figures, gpu_homes, nic_homes, first_node_cpus;
  };
  for (const Answer& answer : std::vector<Answer>{
           {"aws_g5.48xl-topo", "? GPUs, ? entries, ?", "", "", ""},
           {"aws_p4d-24xl-topo", "8 GPUs, ? entries, ?", "00001111", "0011", "0-23,48-71"},
           {"azure_ncv4-topo", "4 GPUs, 4 entries, ?", "0123", "0", "0-23"},
           {"azure_ndv2-topo", "8 GPUs, ? entries, ?", "00001111", "0", "0-19"},
           {"azure_ndv4-topo", "8 GPUs, ? entries, ?", "11003322", "11003322", "0-23"},
           {"azure_ndv5-topo", "8 GPUs, ? entries, ?", "00001111", "00001111", "0-47"},
           {"hgx_b200x8_hidden_nvswitch", "8 GPUs, 8 entries, 18", "00001111", "-", "0-47,96-143"},
           {"hgx_h200x8_nvswitch", "8 GPUs, 32 entries, 18", "00001111", "-", "0-95"},
           {"perlmutter_a100x4_direct", "4 GPUs, 12 entries, 4", "3210", "3210", "0-15,64-79"},
           {"rccl_gfx942x8_xgmi", "8 GPUs, 56 entries, 1", "00001111", "00001111", "0-55,112-167"},
           {"rtx3090x8_pcie_only", "8 GPUs, 0 entries, 0", "00001111", "1", "0-15,32-47"}}) {
    SCOPED_TRACE(answer.file);
    const NodeTopology found = topology(real_text("nccl/" + answer.file + ".xml"));
    EXPECT_EQ(figures(found), answer.figures + " x ? = ?, ? inactive");
    EXPECT_EQ(homes(found.machine.gpus), answer.gpu_homes);
    EXPECT_EQ(homes(found.machine.nics), answer.nic_homes);
    EXPECT_EQ(format_ranges(found.machine.numa_nodes.at(0).cpus), answer.first_node_cpus);
  }
}

TEST(Links, RealStatusAndHwlocFilesGiveTheirAnswers) {
  SKIP_WITHOUT_DATA();
  const auto status = [](const std::string& name) {
    return real_text("nvidia-smi/" + name + ".nvlink_status.txt");
  };
  EXPECT_EQ(figures(topology(real_text("../v100/p2p/artifacts/topology.xml"),
                             real_text("../v100/p2p/raw/nvlink_status.log"))),
            "4 GPUs, 12 entries, 2 x 25.781 = 51.562, 0 inactive");
  EXPECT_EQ(figures(topology(real_text("nccl/perlmutter_a100x4_direct.xml"),
                             status("perlmutter_a100x4"))),
            "4 GPUs, 12 entries, 4 x 25 = 100, 0 inactive");
  EXPECT_EQ(figures(topology(real_text("nccl/hgx_h200x8_nvswitch.xml"), status("hgx_h200x8"))),
            "8 GPUs, 32 entries, 18 x 26.562 = 478.116, 0 inactive");
  const NodeTopology azure = topology("", status("azure_v100_inactive_links"));
  EXPECT_EQ(figures(azure), "7 GPUs, ? entries, ? x 25.781 = ?, 6 inactive");
  EXPECT_THAT(azure.status[3].inactive, ElementsAre(3, 5));
  EXPECT_EQ(figures(topology("", "", real_text("hwloc/nvidiaDGX2.xml"))),
            "16 GPUs, ? entries, ? x ? = 150, ? inactive");
  EXPECT_EQ(figures(topology("", "", real_text("hwloc/power8gpudistances.xml"))),
            "4 GPUs, ? entries, ? x ? = 40, ? inactive");
}

TEST(NvlinkStatus, ASleepingLinkIsUp) {
  const NodeTopology found = topology(
      "", "GPU 0: B200\n Link 0: 50 GB/s\n Link 1: <sleep>\n Link 2: SLEEP\n Link 3: <inactive>\n");
  EXPECT_EQ(found.status.at(0).links_up(), 3);
  EXPECT_EQ(figures(found), "1 GPUs, ? entries, ? x 50 = ?, 1 inactive");
}

TEST(LiveStatus, GivesOutputOnlyOfAToolThatSucceeds) {
  const Scratch scratch;
  const auto tool = [&](const std::string& name, const std::string& script) {
    std::string path = scratch.write(name, "#!/bin/sh\n" + script + "\n");
    fs::permissions(path, fs::perms::owner_all);
    return path;
  };
  EXPECT_EQ(live_nvlink_status(tool("good one", "echo \"$@\"")), "nvlink --status\n");
  EXPECT_EQ(live_nvlink_status(tool("fails", "echo no driver; exit 9")), std::nullopt);
  EXPECT_EQ(live_nvlink_status(tool("silent", "true")), std::nullopt);
  EXPECT_EQ(live_nvlink_status(scratch.path("absent")), std::nullopt);
  EXPECT_EQ(
      live_nvlink_status(tool("hangs", "echo GPU; exec sleep 9999"), std::chrono::milliseconds(50)),
      std::nullopt);
}

}  // namespace
}  // namespace moebench::test
