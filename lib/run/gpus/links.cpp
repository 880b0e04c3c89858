#include "run/gpus/links.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>

#include "base/files.hpp"
#include "base/statistics.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "record/keys.hpp"
#include "topology/node_topology.hpp"

namespace moebench {
namespace {

constexpr const char* dump_variable = "NCCL_TOPO_DUMP_FILE";

/// A temporary file that NCCL is told to dump its topology to, unless the user has named one.
class DumpFile {
 public:
  explicit DumpFile(int dumping_rank) {
    if (const char* named = std::getenv(dump_variable)) {
      path_ = named;
      return;
    }
    std::error_code no_folder;
    path_ = std::filesystem::temp_directory_path(no_folder) / "moebench-nccl-XXXXXX";
    const int file = mkstemp(path_.data());
    if (file >= 0) close(file);
    temporary_ = true;
    // Dumping is collective in some versions, so every rank must ask for it, file or no file.
    setenv(dump_variable, path_.c_str(), 1);
    setenv("NCCL_TOPO_DUMP_FILE_RANK", std::to_string(dumping_rank).c_str(), 1);
  }
  ~DumpFile() {
    if (!temporary_) return;
    unsetenv(dump_variable);
    unlink(path_.c_str());
  }
  DumpFile(const DumpFile&) = delete;
  DumpFile& operator=(const DumpFile&) = delete;

  std::string text() const {
    try {
      return read_bytes(path_, 16 * mib);
    } catch (const InputError&) {
      return {};
    }
  }

 private:
  std::string path_;
  bool temporary_ = false;
};

NodeTopology host_topology(const Pinning& pinning, const RankRecord& record) {
  const auto shared = [&](const std::string& name) -> std::optional<TopologyText> {
    const auto found = record.attachments.find(name);
    std::string text =
        pinning.host().broadcast(found == record.attachments.end() ? "" : found->second, 0);
    if (text.empty()) return {};
    return TopologyText{name, std::move(text)};
  };
  TopologySources sources{TopologyText{"this node", pinning.hwloc_xml()}, shared(keys::nccl_xml),
                          shared(keys::nvlink_status), true};
  try {
    return read_topology(sources);
  } catch (const InputError&) {
    // A dump of an unknown form costs the link figures, not the run.
    sources.nccl_xml.reset();
    return read_topology(sources);
  }
}

}  // namespace

std::string with_topology_dump(const MpiRanks& hosts, const std::function<void()>& start_nccl) {
  const int first = hosts.neighbours().front();
  const DumpFile dump(first);
  start_nccl();
  return hosts.rank() == first ? dump.text() : "";
}

void read_links(const MpiRanks& hosts, const Pinning& pinning, std::span<const VisibleGpu> gpus,
                const RankRecord& record, GpuLimits& limits) {
  const NodeTopology topology = host_topology(pinning, record);
  const LinkSummary& links = topology.links;
  const double per_link = links.link_bytes_per_second.value_or(no_value);
  const auto note = [&](const char* name, const auto& value, double unit = 1) {
    if (value) limits.link_facts[name] = static_cast<double>(*value) / unit;
  };
  note(keys::gpu_count, links.gpus);
  note(keys::directed_nvlink_xml_entries, links.directed_xml_entries);
  note(keys::links_per_gpu_pair, links.links_per_gpu_pair);
  note(keys::reported_per_link_GBs, links.link_bytes_per_second, 1e9);

  limits.link_rate = no_value;
  limits.pair_rates.assign(gpus.size(), no_value);
  const auto position_of = [&](int rank) {
    const auto& known = topology.machine.gpus;
    return static_cast<std::size_t>(
        std::find_if(known.begin(), known.end(),
                     [&](const PciDevice& gpu) { return gpu.bus_id == gpus[rank].bus_id.data(); }) -
        known.begin());
  };
  if (position_of(hosts.rank()) >= links.matrix.size()) {
    // Without NCCL's topology the pairs are unknown, but no GPU sends more than its links carry.
    for (const GpuStatus& gpu : topology.status) {
      if (gpu.links_up() > 0)
        limits.link_rate =
            std::fmax(limits.link_rate, static_cast<double>(gpu.links_up()) * per_link);
    }
    return;
  }
  const std::vector<double>& counts = links.matrix[position_of(hosts.rank())];
  // Through switches, every pair can use the same links.
  const double all = links.switched ? *std::max_element(counts.begin(), counts.end())
                                    : std::accumulate(counts.begin(), counts.end(), 0.0);
  if (all > 0) limits.link_rate = all * per_link;
  for (const int peer : hosts.neighbours()) {
    const std::size_t position = position_of(peer);
    if (position < counts.size() && counts[position] > 0)
      limits.pair_rates[peer] = counts[position] * per_link;
  }
}

void add_domains(const MpiRanks& world, const MpiRanks& hosts, std::span<const int> domain_of,
                 GpuLimits& limits) {
  const char* setting = std::getenv("NCCL_MNNVL_ENABLE");
  limits.nccl_spans_domains = setting == nullptr || to_integer(setting) != 0;
  std::map<int, int> numbers;
  for (int rank = 0; rank < world.size(); ++rank) {
    // The virtual nodes of a host are domains of their own, but need no network either.
    const int host = hosts.node_of()[domain_of[rank]];
    limits.domain_of.push_back(numbers.emplace(host, numbers.size()).first->second);
    const bool reached = domain_of[rank] == domain_of[world.rank()] && !world.is_neighbour(rank);
    limits.nvlink_reaches.push_back(reached);
    // A domain is switched, so that any pair can use all links.
    if (reached) limits.pair_rates[rank] = limits.link_rate;
  }
}

}  // namespace moebench
