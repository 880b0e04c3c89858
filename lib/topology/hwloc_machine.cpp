#include <hwloc.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "base/cast.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "topology/binding.hpp"
#include "topology/machine.hpp"
#include "topology/xml.hpp"

namespace moebench {
namespace {

constexpr XmlFormat hwloc_format{"hwloc XML", "topology", "save it with 'lstopo node.xml'"};

void check_version(pugi::xml_node root, std::string_view source_name) {
  const std::string_view version = attribute(root, "version");
  const unsigned newest = hwloc_get_api_version() >> 16U;
  if (to_finite(version).value_or(1) < newest + 1) return;
  throw InputError(
      "{} is in hwloc's format {}, too new for this build's hwloc {} library; save it with "
      "'lstopo --export-xml-flags v{} node.xml', or build with a newer hwloc",
      source_name, excerpt(version), newest, newest);
}

/// hwloc crashes on an object that has only some of its sets, or on a set that it cannot read.
void check_sets(const XmlDocument& xml, pugi::xml_node element) {
  for (const auto& [set, complete] :
       {std::pair{"cpuset", "complete_cpuset"}, std::pair{"nodeset", "complete_nodeset"}}) {
    if (std::string_view(element.name()) == "object" &&
        attribute(element, set).empty() != attribute(element, complete).empty())
      throw xml.error(element, fmt::format("an object needs both {} and {}", set, complete));
  }
  for (const pugi::xml_attribute mask : element.attributes()) {
    const std::string_view name = mask.name();
    const std::string_view value = trim(mask.value());
    if ((name.ends_with("cpuset") || name.ends_with("nodeset")) &&
        (!value.starts_with("0x") || value.ends_with(',') ||
         value.find_first_not_of("0123456789abcdefABCDEFx,.") != std::string::npos)) {
      throw xml.error(
          element, fmt::format("{} '{}' is not a hexadecimal mask", excerpt(name), excerpt(value)));
    }
  }
  for (const pugi::xml_node child : element) check_sets(xml, child);
}

std::vector<hwloc_obj_t> objects(const HwlocSession& session, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> found;
  hwloc_obj_t object = nullptr;
  while ((object = hwloc_get_next_obj_by_type(session.get(), type, object)) != nullptr) {
    found.push_back(object);
  }
  return found;
}

std::string info(hwloc_obj_t object, const char* key) {
  const char* value = hwloc_obj_get_info_by_name(object, key);
  return value == nullptr ? "" : excerpt(trim(value));
}

int id_of(hwloc_obj_t object) {
  return static_cast<int>(object->os_index == HWLOC_UNKNOWN_INDEX ? object->logical_index
                                                                  : object->os_index);
}

void read_processors(const HwlocSession& session, Machine& machine) {
  machine.allowed_cpus = session.cpus_in(hwloc_topology_get_allowed_cpuset(session.get()));
  machine.cpu_model = info(hwloc_get_root_obj(session.get()), "CPUModel");
  for (hwloc_obj_t package : objects(session, HWLOC_OBJ_PACKAGE)) {
    machine.packages.push_back({id_of(package), session.cpus_in(package->cpuset)});
    if (machine.cpu_model.empty()) machine.cpu_model = info(package, "CPUModel");
  }
  hwloc_obj_t previous = nullptr;
  for (hwloc_obj_t cpu : objects(session, HWLOC_OBJ_PU)) {
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(session.get(), HWLOC_OBJ_CORE, cpu);
    if (core == nullptr || core != previous) machine.cores.emplace_back();
    machine.cores.back().push_back(id_of(cpu));
    previous = core;
  }
}

void read_memory(const HwlocSession& session, Machine& machine) {
  for (hwloc_obj_t node : objects(session, HWLOC_OBJ_NUMANODE)) {
    machine.numa_nodes.push_back(
        {id_of(node), session.cpus_in(node->cpuset), node->attr->numanode.local_memory});
  }
  std::ranges::sort(machine.numa_nodes, {}, &NumaNode::id);
  for (const hwloc_obj_type_t level : {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE,
                                       HWLOC_OBJ_L4CACHE, HWLOC_OBJ_L5CACHE}) {
    for (hwloc_obj_t cache : objects(session, level))
      machine.cache_bytes += cache->attr->cache.size;
  }
}

/// A GPU's model, or the names that the system gives a NIC.
std::string device_name(hwloc_obj_t device, bool gpu) {
  std::vector<std::string> names;
  for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling) {
    if (std::string model = info(child, "GPUModel"); !model.empty()) return model;
    if (!gpu && child->name != nullptr) names.push_back(excerpt(child->name));
  }
  return names.empty() ? info(device, "PCIDevice") : join(names, " ");
}

bool computes(hwloc_obj_t device) {
  for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling) {
    if (!info(child, "GPUModel").empty()) return true;
  }
  return false;
}

bool is_nvswitch(hwloc_obj_t object) {
  if (object->subtype != nullptr && std::string_view(object->subtype) == "NVSwitch") return true;
  // Only an hwloc built with NVML labels them.
  return object->type == HWLOC_OBJ_PCI_DEVICE && is_switch_class(object->attr->pcidev.class_id) &&
         object->attr->pcidev.vendor_id == nvidia_vendor;
}

/// Returns the GPUs' objects, in the order of `machine.gpus`.
std::vector<hwloc_obj_t> read_devices(const HwlocSession& session, Machine& machine) {
  std::multimap<std::string, hwloc_obj_t> by_bus_id;
  for (hwloc_obj_t object : objects(session, HWLOC_OBJ_PCI_DEVICE)) {
    const auto& pci = object->attr->pcidev;
    by_bus_id.emplace(
        fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func), object);
  }
  machine.devices_known = !by_bus_id.empty();
  std::vector<hwloc_obj_t> gpus;
  for (const auto& [bus_id, object] : by_bus_id) {
    const auto& pci = object->attr->pcidev;
    if (is_nvswitch(object)) ++machine.nvswitches;
    const bool gpu = is_gpu_class(pci.class_id, pci.vendor_id) || computes(object);
    if (!gpu && !is_nic_class(pci.class_id)) continue;
    std::vector<PciDevice>& list = gpu ? machine.gpus : machine.nics;
    PciDevice device{
        .index = narrow<int>(list.size()),
        .bus_id = bus_id,
        .name = device_name(object, gpu),
        .cpus = session.cpus_in(hwloc_get_non_io_ancestor_obj(session.get(), object)->cpuset)};
    device.numa = sole_numa_node(machine, device.cpus);
    if (pci.linkspeed > 0) device.pcie_bytes_per_second = pci.linkspeed * 1e9;
    list.push_back(std::move(device));
    if (gpu) gpus.push_back(object);
  }
  return gpus;
}

/// The matrix is in MB/s, between GPUs, switches and packages.
std::vector<GpuLink> read_bandwidths(const HwlocSession& session, const char* name,
                                     std::span<const hwloc_obj_t> gpus) {
  unsigned count = 1;
  hwloc_distances_s* found = nullptr;
  if (hwloc_distances_get_by_name(session.get(), name, &count, &found, 0) != 0 || count == 0) {
    return {};
  }
  const auto release = [&](hwloc_distances_s* owned) {
    hwloc_distances_release(session.get(), owned);
  };
  const std::unique_ptr<hwloc_distances_s, decltype(release)> matrix(found, release);
  const auto position = [&](std::size_t row) -> std::optional<std::size_t> {
    const auto gpu = std::ranges::find(gpus, matrix->objs[row]->parent);
    if (gpu == gpus.end()) return std::nullopt;
    return gpu - gpus.begin();
  };
  std::vector<GpuLink> links;
  for (std::size_t row = 0; row < matrix->nbobjs; ++row) {
    const auto from = position(row);
    for (std::size_t column = 0; from && column < matrix->nbobjs; ++column) {
      const auto to = position(column);
      const auto megabytes = static_cast<double>(matrix->values[row * matrix->nbobjs + column]);
      if (megabytes > 0 && to != from && (to || is_nvswitch(matrix->objs[column]))) {
        links.push_back({*from, to, megabytes * 1e6});
      }
    }
  }
  return links;
}

}  // namespace

std::string live_hwloc_xml() {
  const HwlocSession session;
  hwloc_topology_set_io_types_filter(session.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  session.load_live();
  char* buffer = nullptr;
  int length = 0;
  if (hwloc_topology_export_xmlbuffer(session.get(), &buffer, &length, 0) != 0) {
    throw RunError("hwloc cannot describe this node: {}; check lstopo", system_reason());
  }
  std::string xml(buffer);
  hwloc_free_xmlbuffer(session.get(), buffer);
  return xml;
}

Machine parse_machine(std::string_view hwloc_xml, std::string_view source_name) {
  const XmlDocument document(hwloc_xml, source_name, hwloc_format);
  check_version(document.root(), source_name);
  check_sets(document, document.root());
  // hwloc's built-in parser reads little more than hwloc itself writes.
  std::ostringstream plain;
  document.root().print(plain, "", pugi::format_raw);
  const std::string xml = plain.str();
  const HwlocSession session;
  hwloc_topology_set_io_types_filter(session.get(), HWLOC_TYPE_FILTER_KEEP_ALL);
  if (hwloc_topology_set_xmlbuffer(session.get(), xml.c_str(), narrow<int>(xml.size() + 1)) != 0 ||
      hwloc_topology_load(session.get()) != 0) {
    throw InputError(
        "{} describes no machine that hwloc can load (HWLOC_XML_VERBOSE=1 says why); {}",
        source_name, hwloc_format.remedy);
  }
  Machine machine;
  read_processors(session, machine);
  read_memory(session, machine);
  const std::vector<hwloc_obj_t> gpus = read_devices(session, machine);
  if (gpus.size() > most_devices) {
    throw InputError("{} lists over {} GPUs, too many for one node; {}", source_name, most_devices,
                     hwloc_format.remedy);
  }
  for (const char* name : {"NVLinkBandwidth", "XGMIBandwidth"}) {
    if (machine.gpu_bandwidths.empty())
      machine.gpu_bandwidths = read_bandwidths(session, name, gpus);
  }
  return machine;
}

}  // namespace moebench
