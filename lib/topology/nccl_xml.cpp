#include "topology/nccl_xml.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "topology/processors.hpp"
#include "topology/xml.hpp"

namespace moebench {
namespace {

using namespace std::string_view_literals;

constexpr XmlFormat nccl_format{"NCCL topology XML", "system",
                                "save it by running NCCL with NCCL_TOPO_DUMP_FILE=topo.xml"};

std::optional<unsigned> to_hex(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, 16);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// From a speed such as "16.0 GT/s PCIe", less the line code's overhead.
std::optional<double> pcie_rate(pugi::xml_node pci) {
  const std::string_view speed = attribute(pci, "link_speed");
  const double transfers = to_finite(speed.substr(0, speed.find("GT/s"))).value_or(0);
  const double lanes = to_finite(attribute(pci, "link_width")).value_or(0);
  if (transfers <= 0 || lanes <= 0) return std::nullopt;
  const double payload = transfers < 8 ? 0.8 : transfers < 64 ? 128.0 / 130 : 242.0 / 256;
  return transfers * 1e9 * payload * lanes / 8;
}

template <class Device>
void number_by_bus(std::vector<Device>& devices) {
  std::ranges::stable_sort(devices, {}, &Device::bus_id);
  for (std::size_t i = 0; i < devices.size(); ++i) devices[i].index = static_cast<int>(i);
}

class Reader {
 public:
  Reader(std::string_view text, std::string_view source_name)
      : xml_(text, source_name, nccl_format) {}

  NcclTopology read() {
    const pugi::xml_node root = xml_.root();
    if (!root.child("cpu")) throw xml_.error(root, "<system> holds no <cpu>");
    std::set<std::string_view> hosts;
    std::string_view first_host;
    for (const pugi::xml_node cpu : root.children("cpu")) {
      const std::string_view host = attribute(cpu, "host_hash");
      if (first_host.empty()) first_host = host;
      if (!host.empty()) hosts.insert(host);
      if (host.empty() || host == first_host) read_cpu(cpu);
    }
    topology_.hosts = std::max<std::size_t>(hosts.size(), 1);
    set_processors(topology_.machine, cpus_by_node_);
    list_devices();
    for (std::size_t from = 0; from < gpus_.size(); ++from) read_links(from);
    return std::move(topology_);
  }

 private:
  struct Gpu : PciDevice {
    pugi::xml_node element;  ///< Empty in a vendor's file.
  };

  static std::string complaint(pugi::xml_node element, const char* key, std::string_view wanted) {
    return fmt::format("<{}> has {}=\"{}\", which is not {}", element.name(), key,
                       excerpt(attribute(element, key)), wanted);
  }

  /// Drivers and plugins write odd values, and the rest of their dump is still good.
  void pass_over(pugi::xml_node element, const char* key, std::string_view wanted) {
    if (attribute(element, key).empty() || topology_.oddities.contains(key)) return;
    topology_.oddities[key] = fmt::format("{}: {}; such values are taken as unknown.",
                                          xml_.place(element), complaint(element, key, wanted));
  }

  /// -1 if it is absent or odd, which is also how NCCL says "unknown".
  int number(pugi::xml_node element, const char* key) {
    constexpr int most = 10'000'000;  // As a speed, 10 Tb/s.
    const auto value = to_integer(attribute(element, key));
    if (value && *value >= -1 && *value <= most) return static_cast<int>(*value);
    pass_over(element, key, fmt::format("a whole number from 0 to {}", most));
    return -1;
  }

  std::optional<unsigned> hex(pugi::xml_node element, const char* key) {
    const auto value = to_hex(attribute(element, key));
    if (!value) pass_over(element, key, "a hexadecimal number");
    return value;
  }

  /// The mask is in words of 32 bits, the highest first.
  std::vector<int> affinity(pugi::xml_node cpu) {
    constexpr std::size_t longest = 4096;
    const std::string_view mask = attribute(cpu, "affinity");
    const std::vector<std::string> words = split(mask.size() > longest ? "" : mask, ',');
    std::vector<int> cpus;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const auto word = to_hex(trim(words[words.size() - 1 - i]));
      if (!word) {
        pass_over(cpu, "affinity", "a CPU mask");
        return {};
      }
      for (unsigned bit = 0; bit < 32; ++bit) {
        if ((*word >> bit & 1U) != 0) cpus.push_back(static_cast<int>(32 * i + bit));
      }
    }
    return cpus;
  }

  void check_room(pugi::xml_node element, std::size_t count) const {
    if (count < most_devices) return;
    throw xml_.error(element,
                     fmt::format("over {} devices are too many for one node", most_devices));
  }

  void read_cpu(pugi::xml_node cpu) {
    check_room(cpu, cpu_elements_++);
    const PciDevice place{.cpus = affinity(cpu), .numa = number(cpu, "numaid")};
    cpus_by_node_[place.numa].insert(place.cpus.begin(), place.cpus.end());
    read_children(cpu, place);
  }

  void read_children(pugi::xml_node parent, const PciDevice& place) {
    for (const pugi::xml_node child : parent) {
      if (child.name() == "pci"sv) read_pci(child, place);
      if (child.name() == "nic"sv && parent.name() == "cpu"sv) add_nic(child, child, place);
    }
  }

  void read_pci(pugi::xml_node pci, const PciDevice& place) {
    const unsigned pci_class = hex(pci, "class").value_or(0) >> 8U;
    const pugi::xml_node gpu = pci.child("gpu");
    const pugi::xml_node nic = pci.child("nic");
    const auto device = [&] {
      PciDevice found = place;
      found.bus_id = lower(excerpt(attribute(pci, "busid")));
      found.pcie_bytes_per_second = pcie_rate(pci);
      return found;
    };
    topology_.machine.devices_known |= pci_class != 0 || !gpu.empty();
    // Vendors' files often leave the vendor out.
    const unsigned vendor = hex(pci, "vendor").value_or(nvidia_vendor);
    if (!gpu.empty() || is_gpu_class(pci_class, vendor)) {
      check_room(pci, gpus_.size());
      gpus_.push_back({device(), gpu});
    } else if (!nic.empty() || is_nic_class(pci_class)) {
      add_nic(pci, nic, device());
    }
    read_children(pci, place);
  }

  void add_nic(pugi::xml_node where, pugi::xml_node nic, PciDevice device) {
    std::map<std::string, double> ports;
    for (const pugi::xml_node net : nic.children("net")) {
      const int megabits = number(net, "speed");
      ports[excerpt(attribute(net, "name"))] = megabits * 1e6 / 8;
    }
    for (const auto& [name, rate] : ports) {
      device.name += (device.name.empty() ? "" : " ") + name;
      if (rate > 0) device.port_bytes_per_second = device.port_bytes_per_second.value_or(0) + rate;
    }
    std::vector<PciDevice>& nics = topology_.machine.nics;
    for (PciDevice& known : nics) {
      if (known.name != device.name || known.bus_id != device.bus_id) continue;
      // NCCL repeats an interface that it cannot locate under every rank's CPU.
      if (known.numa != device.numa) {
        known.numa = -1;
        known.cpus.clear();
      }
      return;
    }
    check_room(where, nics.size());
    nics.push_back(std::move(device));
  }

  void list_devices() {
    number_by_bus(topology_.machine.nics);
    number_by_bus(gpus_);
    topology_.dumped =
        std::ranges::any_of(gpus_, [](const Gpu& gpu) { return !gpu.element.empty(); });

    std::map<int, Gpu> by_dev;
    for (const Gpu& gpu : gpus_) {
      if (const int dev = number(gpu.element, "dev"); dev >= 0) by_dev.emplace(dev, gpu);
    }
    // Where each rank saw only its own GPU, every one is device 0 and the bus order stands.
    if (by_dev.size() == gpus_.size()) {
      gpus_.clear();
      for (auto& [dev, gpu] : by_dev) {
        gpu.index = dev;
        gpus_.push_back(std::move(gpu));
      }
    }
    topology_.machine.gpus.assign(gpus_.begin(), gpus_.end());
  }

  void read_links(std::size_t from) {
    constexpr unsigned switch_class = 0x068000;
    constexpr unsigned cpu_class = 0x068001;  // POWER's NVLinks to the host.
    for (const pugi::xml_node link : gpus_[from].element) {
      if (link.name() != "nvlink"sv && link.name() != "xgmi"sv) continue;
      ++topology_.link_entries;
      const double count = number(link, "count");
      if (count < 0) throw xml_.error(link, complaint(link, "count", "a number of links"));
      const unsigned target_class = hex(link, "tclass").value_or(0);
      const std::string target = lower(attribute(link, "target"));
      const std::size_t to = std::ranges::find(gpus_, target, &Gpu::bus_id) - gpus_.begin();
      if (target_class == switch_class) {
        topology_.links.push_back({from, std::nullopt, count});
      } else if (to < gpus_.size() && to != from) {
        topology_.links.push_back({from, to, count});
      } else if (target_class != cpu_class) {
        ++topology_.stray_entries;
      }
    }
  }

  XmlDocument xml_;
  NcclTopology topology_;
  std::size_t cpu_elements_ = 0;
  std::map<int, std::set<int>> cpus_by_node_;
  std::vector<Gpu> gpus_;
};

}  // namespace

NcclTopology parse_nccl_xml(std::string_view text, std::string_view source_name) {
  return Reader(text, source_name).read();
}

}  // namespace moebench
