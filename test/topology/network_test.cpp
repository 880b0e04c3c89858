#include "topology/network.hpp"

#include <cmath>
#include <fstream>
#include <pugixml.hpp>

#include "samples.hpp"
#include "topology/rank_nic.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

constexpr double gigabit = 1e9 / 8;

/// A node as its drivers show it. A place such as "3/1" is a PCI device below the root port 3.
class Sysfs {
 public:
  void put(const fs::path& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << '\n';
  }

  void gpu(const std::string& place) {
    put(device(place) / "class", "0x030200");
    link(fmt::format("bus/pci/devices/{}", gpus_++), device(place));
  }

  /// `kind` is the link layer, or "efa".
  void rdma(const std::string& name, const std::string& place, const std::string& kind,
            int gigabits, const char* model = "0x1021", const char* state = "4: ACTIVE") const {
    const fs::path nic = "class/infiniband/" + name;
    put(nic / "ports/1/state", state);
    put(nic / "ports/1/rate", fmt::format("{} Gb/sec (4X)", gigabits));
    put(nic / "ports/1/link_layer", kind == "efa" ? "Unknown" : kind);
    put(device(place) / "device", model);
    link(device(place) / "driver", kind == "efa" ? "drivers/efa" : "drivers/mlx5_core");
    link(nic / "device", device(place));
  }

  void ethernet(const std::string& name, const std::string& place, int megabits,
                bool up = true) const {
    const fs::path nic = device(place) / "net" / name;
    put(nic / "type", "1");
    put(nic / "operstate", up ? "up" : "down");
    put(nic / "carrier", up ? "1" : "0");
    put(nic / "speed", std::to_string(megabits));
    link(nic / "device", device(place));
    link("class/net/" + name, nic);
  }

  void slingshot(const std::string& name, const std::string& place, int megabits,
                 bool up = true) const {
    ethernet("hsn" + name.substr(3), place, megabits, up);
    link("class/cxi/" + name + "/device", device(place));
  }

  /// GPUs that each share a switch with a NIC, numbered from 0.
  void rails(int count, const std::string& kind, int gigabits) {
    for (int i = 0; i < count; ++i) {
      gpu(fmt::format("{}/gpu", i));
      rdma(fmt::format("mlx5_{}", i), fmt::format("{}/nic", i), kind, gigabits);
    }
  }

  void link(const fs::path& from, const fs::path& to) const {
    fs::create_directories((root_ / from).parent_path());
    fs::create_symlink(root_ / to, root_ / from);
  }
  void remove(const fs::path& path) const { fs::remove_all(root_ / path); }
  static fs::path device(const std::string& place) { return "devices/pci0000:00/" + place; }

  NodeNics nics() const { return read_nics(root_); }
  Network network(const std::vector<std::string>& settings = {""}, bool on_gpu = true) const {
    return choose_network(nics(), on_gpu, settings);
  }
  /// 0 if there is no rate.
  double gigabits(const std::vector<std::string>& settings = {""}, bool on_gpu = true) const {
    const double rate = network(settings, on_gpu).rate.host;
    EXPECT_NE(rate, 0);
    return std::isnan(rate) ? 0 : rate / gigabit;
  }

 private:
  Scratch scratch_;
  fs::path root_ = scratch_.path();
  int gpus_ = 0;
};

TEST(Network, WithoutAFabricIsTheFastestPhysicalEthernet) {
  Sysfs node;
  node.ethernet("veth0", "0", 100'000);
  node.remove("class/net/veth0/device");
  node.ethernet("eth0", "1", 100'000, false);
  node.ethernet("eth1", "2", -1);
  node.ethernet("eth2", "3", 100'000);
  node.link(Sysfs::device("3/driver"), "drivers/virtio_net");
  EXPECT_EQ(node.gigabits(), 0);
  EXPECT_EQ(describe_nics(node.network()), "none");
  EXPECT_EQ(node.network().doubt, "");

  node.ethernet("eth3", "4", 25'000);
  node.ethernet("eth4", "5", 1000);
  node.rdma("mlx5_0", "6", "InfiniBand", 10, "0x1021", "1: DOWN");
  node.rdma("rxe0", "7", "Ethernet", 10);
  node.put("class/infiniband/rxe0/parent", "eth3");
  EXPECT_EQ(node.gigabits(), 25);
  EXPECT_EQ(describe_nics(node.network()), "eth3");
}

TEST(Network, CountsAVirtualFunctionOnlyWhereItsPortIsHidden) {
  Sysfs node;
  node.rdma("mlx5_0", "0", "InfiniBand", 400);
  node.rdma("mlx5_1", "1", "InfiniBand", 400);
  node.put(Sysfs::device("1/physfn/infiniband/mlx5_0"), "");
  EXPECT_EQ(describe_nics(node.network()), "mlx5_0:1");
  node.remove("class/infiniband/mlx5_0");
  node.remove(Sysfs::device("1/physfn/infiniband/mlx5_0"));
  EXPECT_EQ(describe_nics(node.network()), "mlx5_1:1");
}

TEST(Network, AddsUpSlingshotCardsThatAreUp) {
  Sysfs node;
  for (const std::string i : {"0", "1", "2", "3"}) node.slingshot("cxi" + i, i, 200'000, i != "3");
  node.rdma("mlx5_0", "4", "Ethernet", 400);
  EXPECT_EQ(node.gigabits(), 600);
  EXPECT_EQ(node.network().rate.port, 200 * gigabit);
  EXPECT_EQ(describe_nics(node.network()), "cxi0 cxi1 cxi2, but not mlx5_0:1");
  EXPECT_EQ(nic_variable(node.nics(), true), "FI_CXI_DEVICE_NAME");
  EXPECT_EQ(node.gigabits({"cxi0,cxi2"}), 400);

  // A container with a network of its own sees the card, but not its interface.
  node.remove(Sysfs::device("0/net"));
  EXPECT_EQ(node.gigabits(), 0);
  EXPECT_EQ(node.network().doubt, "cxi0 does not tell its rate");
}

TEST(Network, LeavesOutStorageAndManagementPorts) {
  for (const char* compute : {"InfiniBand", "Ethernet"}) {
    for (const char* storage : {"InfiniBand", "Ethernet"}) {
      Sysfs node;
      node.rails(8, compute, 400);
      for (const std::string i : {"8", "9", "10", "11"}) node.rdma("mlx5_" + i, i, storage, 400);
      // An NVSwitch's management port, and a slower card on a GPU's switch.
      node.rdma("mlx5_12", "12", "InfiniBand", 100);
      node.rdma("mlx5_13", "0/other", "Ethernet", 100);
      EXPECT_EQ(node.gigabits(), 3200) << compute << storage;
      EXPECT_THAT(node.network().left_out, ElementsAre("mlx5_8:1", "mlx5_9:1", "mlx5_10:1",
                                                       "mlx5_11:1", "mlx5_12:1", "mlx5_13:1"));
    }
  }
}

TEST(Network, TellsPortsApartWithoutPcieSwitches) {
  Sysfs cpu_node;
  cpu_node.rdma("mlx5_0", "0", "InfiniBand", 100);
  cpu_node.rdma("mlx5_1", "1", "Ethernet", 100);
  cpu_node.rdma("mlx5_2", "2", "Ethernet", 100);
  EXPECT_THAT(cpu_node.network().counted, ElementsAre("mlx5_0:1"));

  Sysfs node;
  for (const std::string i : {"0", "1", "2", "3"}) {
    node.gpu("gpu" + i);
    node.rdma("mlx5_" + i, i, "Ethernet", 400);
  }
  for (const std::string i : {"4", "5"}) node.rdma("mlx5_" + i, i, "Ethernet", 400, "0xa2dc");
  EXPECT_EQ(node.gigabits(), 1600);
}

TEST(Network, HasNoRateRatherThanAGuess) {
  Sysfs ten_alike;
  ten_alike.rails(8, "InfiniBand", 400);
  ten_alike.rdma("mlx5_8", "0/other", "InfiniBand", 400);
  ten_alike.rdma("mlx5_9", "4/other", "InfiniBand", 400);
  EXPECT_EQ(ten_alike.gigabits(), 0);
  EXPECT_THAT(ten_alike.network().doubt, HasSubstr("name them in NCCL_IB_HCA"));
  EXPECT_EQ(ten_alike.gigabits({"^mlx5_8,mlx5_9"}), 3200);

  Sysfs two_kinds;
  two_kinds.rdma("mlx5_0", "0", "InfiniBand", 200);
  two_kinds.rdma("mlx5_1", "1", "InfiniBand", 200, "0x101b");
  EXPECT_EQ(two_kinds.gigabits({""}, false), 0);
  EXPECT_EQ(two_kinds.gigabits({"mlx5_0:1,mlx5_1:1"}, false), 400);

  Sysfs bond;
  bond.rdma("mlx5_bond_0", "0", "Ethernet", 200);
  EXPECT_EQ(bond.gigabits(), 0);

  Sysfs cloud;
  cloud.rdma("rdmap16s27", "0", "efa", 100);
  cloud.ethernet("eth0", "1", 10'000);
  EXPECT_EQ(cloud.gigabits(), 0);
  EXPECT_THAT(cloud.network().doubt, HasSubstr("EFA"));
  EXPECT_EQ(describe_nics(cloud.network()), "none of rdmap16s27:1");
}

TEST(Network, FollowsTheListsOfAllRanks) {
  Sysfs node;
  node.rails(8, "InfiniBand", 400);
  node.rdma("mlx5_10", "10", "InfiniBand", 200);
  node.ethernet("eth0", "11", 25'000);
  EXPECT_EQ(nic_variable(node.nics(), true), "NCCL_IB_HCA");
  EXPECT_EQ(node.gigabits({"mlx5"}), 3200);
  EXPECT_EQ(node.gigabits({"mlx5_0,mlx5_1"}), 800);
  EXPECT_EQ(node.gigabits({"=mlx5_1:1,mlx5_10"}), 600);
  EXPECT_EQ(node.gigabits({"=mlx5"}), 0);
  EXPECT_EQ(node.gigabits({"^=mlx5_1,mlx5_2"}), 2400);
  EXPECT_EQ(node.gigabits({"mlx5_0:1:0", "mlx5_2", "mlx5_2"}), 800);
  EXPECT_EQ(node.gigabits({"mlx5_0", ""}), 3200);
  EXPECT_EQ(node.network({"mlx5_0:2"}).doubt, "NCCL_IB_HCA allows no port that is up");
  for (const char* odd : {"^", ",", ":", "[", "^=,:"}) EXPECT_LE(node.gigabits({odd}), 3200);

  EXPECT_EQ(nic_variable(node.nics(), false), "UCX_NET_DEVICES");
  EXPECT_EQ(node.gigabits({"all"}, false), 3200);
  EXPECT_EQ(node.gigabits({"mlx5_1:1,eth0"}, false), 400);
  EXPECT_EQ(node.gigabits({"mlx5_[0-3]:1"}, false), 1600);
  EXPECT_EQ(node.gigabits({"eth0"}, false), 25);
}

/// Gives `node` the PCI tree of a file of NCCL's. A port that has no speed there gets `gigabits`.
void add_devices(Sysfs& node, pugi::xml_node parent, const std::string& above, int gigabits) {
  for (const pugi::xml_node pci : parent.children("pci")) {
    const std::string bus_id = pci.attribute("busid").value();
    const std::string place = above + bus_id;
    const std::string pci_class = pci.attribute("class").value();
    const pugi::xml_node net = pci.child("nic").child("net");
    const std::string name = net.attribute("name").as_string(bus_id.c_str());
    const int megabits = net.attribute("speed").as_int(gigabits * 1000);
    if (!pci.child("gpu").empty() || pci_class == "0x030200") {
      node.gpu(place);
    } else if (name.starts_with("cxi")) {
      node.slingshot(name, place, megabits);
    } else if (pci_class.starts_with("0x02")) {
      const bool efa = std::string_view(pci.attribute("vendor").value()) == "0x1d0f";
      node.rdma(name, place, efa ? "efa" : "InfiniBand", megabits / 1000);
    }
    add_devices(node, pci, place + "/", gigabits);
  }
}

TEST(Network, OfRealNodesWithAStoragePortAdded) {
  SKIP_WITHOUT_DATA();
  for (const auto& [file, port, host] : {std::tuple{"perlmutter_a100x4_direct", 200, 800},
                                         {"rccl_gfx942x8_xgmi", 400, 3200},
                                         {"azure_ndv4-topo", 200, 1600},
                                         {"azure_ndv5-topo", 400, 3200},
                                         {"rtx3090x8_pcie_only", 56, 56},
                                         {"aws_p4d-24xl-topo", 100, 0}}) {
    pugi::xml_document xml;
    ASSERT_TRUE(xml.load_string(real_text(fmt::format("nccl/{}.xml", file)).c_str()));
    Sysfs node;
    for (const pugi::xml_node cpu : xml.child("system")) add_devices(node, cpu, "", port);
    node.rdma("storage", "storage", "Ethernet", port);
    EXPECT_EQ(node.gigabits(), host) << file;
  }
}

TEST(RankNic, IsTheOneBesideItsGpuEvenIfThatHasSlowedDown) {
  Sysfs node;
  node.gpu("0/s/0000:10:00.0");
  node.rdma("mlx5_0", "0/s/a", "InfiniBand", 400);
  node.rdma("mlx5_1", "0/s/b", "Ethernet", 100);
  node.gpu("1/s/0000:2a:00.0");
  node.rdma("mlx5_2", "1/s/a", "InfiniBand", 200);
  const auto nic = [&](const char* gpu, const char* allowed = "") {
    return nic_of_rank(node.nics(), {}, {true, gpu, -1, {{"NCCL_IB_HCA", allowed}}});
  };
  EXPECT_EQ(nic("0000:10:00.0").names, "mlx5_0:1");
  EXPECT_EQ(nic("00000000:2A:00.0").names, "mlx5_2:1");
  EXPECT_EQ(nic("0000:2a:00.0").bytes_per_second, 200 * gigabit);
  EXPECT_FALSE(nic("0000:2a:00.0").sockets);
  EXPECT_EQ(nic("0000:2a:00.0", "^mlx5_2").names, "mlx5_0:1");
}

TEST(RankNic, GpusOfOnePcieSwitchShareOutItsNics) {
  Sysfs node;
  for (const char* gpu : {"0000:07:00.0", "0000:0f:00.0"}) node.gpu(std::string("0/s/") + gpu);
  node.rdma("mlx5_0", "0/s/a", "InfiniBand", 200);
  node.rdma("mlx5_1", "0/s/b", "InfiniBand", 200);
  EXPECT_EQ(nic_of_rank(node.nics(), {}, {true, "0000:07:00.0"}).names, "mlx5_0:1");
  EXPECT_EQ(nic_of_rank(node.nics(), {}, {true, "0000:0f:00.0"}).names, "mlx5_1:1");
}

TEST(RankNic, OnTheHostIsOneOfItsNumaNode) {
  const Sysfs node;
  for (const std::string number : {"0", "1"}) {
    node.rdma("mlx5_" + number, number, "InfiniBand", 200);
    node.put(Sysfs::device(number) / "numa_node", number);
  }
  EXPECT_EQ(nic_of_rank(node.nics(), {}, {.numa = 1}).names, "mlx5_1:1");
  EXPECT_EQ(nic_of_rank(node.nics(), {}, {}).names, "mlx5_0:1,mlx5_1:1");
  EXPECT_EQ(nic_of_rank(node.nics(), {}, {}).bytes_per_second, 200 * gigabit);
}

TEST(RankNic, OverSocketsFollowsTheLibrariesVariables) {
  const std::vector<Interface> all{{"eno1", 0x0a000001, gigabit},
                                   {"ens2", 0x0a010001, 100 * gigabit},
                                   {"docker0", 0xac110001, 10 * gigabit, true}};
  const auto nic = [&](const std::string& variable, const char* value, const NodeNics& nics = {}) {
    return nic_of_rank(nics, all, {variable.starts_with("NCCL"), "", -1, {{variable, value}}});
  };
  EXPECT_EQ(nic("", "").names, "eno1,ens2");
  EXPECT_EQ(nic("", "").bytes_per_second, gigabit);
  EXPECT_TRUE(nic("", "").sockets);
  EXPECT_FALSE(nic("", "").is_virtual);
  EXPECT_EQ(nic("OMPI_MCA_btl_tcp_if_include", "10.1.0.0/16").names, "ens2");
  EXPECT_EQ(nic("OMPI_MCA_btl_tcp_if_exclude", "lo,ens2").names, "eno1");
  EXPECT_EQ(nic("NCCL_SOCKET_IFNAME", "ens").bytes_per_second, 100 * gigabit);

  const NodeNics fabric{{{NicKind::infiniband, "mlx5_0", "1", 400 * gigabit}}};
  EXPECT_EQ(nic("NCCL_SOCKET_IFNAME", "ens", fabric).names, "mlx5_0:1");
  EXPECT_EQ(nic("UCX_NET_DEVICES", "ens2", fabric).names, "ens2");
  EXPECT_TRUE(nic("NCCL_IB_DISABLE", "1", fabric).sockets);
  EXPECT_TRUE(nic("OMPI_MCA_btl", "self,vader,tcp", fabric).sockets);
}

}  // namespace
}  // namespace moebench::test
