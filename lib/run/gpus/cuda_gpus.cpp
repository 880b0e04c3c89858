#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "base/cuda/inventory.hpp"
#include "measure/cuda/device.hpp"
#include "record/keys.hpp"
#include "run/gpus/gpus.hpp"
#include "run/gpus/links.hpp"

namespace moebench {
namespace {

/// The memory's peak, which moves data on both edges of its clock. NaN if CUDA does not tell.
double memory_rate(int ordinal) {
  int kilohertz = 0;
  int bits = 0;
  check_cuda(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, ordinal),
             "cudaDeviceGetAttribute");
  check_cuda(cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, ordinal),
             "cudaDeviceGetAttribute");
  return kilohertz > 0 && bits > 0 ? 2e3 * kilohertz * bits / 8 : NAN;
}

/// NCCL refuses two ranks with the same host and GPU, so each rank poses as a host of its own. NCCL
/// reads the name once, when it first starts.
void let_nccl_share(const MpiRanks& hosts) {
  setenv("NCCL_HOSTID", fmt::format("moebench-rank-{}", hosts.rank()).c_str(), 1);
  // It would otherwise find that these hosts are in one NVLink domain, and join them again.
  setenv("NCCL_MNNVL_ENABLE", "0", 0);
  if (hosts.nodes() > 1) return;
  setenv("NCCL_NET", "Socket", 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
}

class CudaGpus final : public Gpus {
 public:
  CudaGpus(MpiRanks& world, MpiRanks& hosts, std::vector<VisibleGpu> visible)
      : world_(world), hosts_(hosts), visible_(std::move(visible)) {}

  std::vector<VisibleGpu> visible() const override { return visible_; }

  Backend make(const CommOptions& options, const Pinning& pinning) override {
    const int ordinal = pinning.gpu_ordinal();
    inventory_ = take_inventory(world_, hosts_, visible_, ordinal);
    if (!inventory_.sharing.empty()) {
      if (!options.share_gpu)
        throw Refusal(inventory_.sharing + ", or add --share-gpu to check the logic only");
      if (comms_.empty()) let_nccl_share(hosts_);
    }
    check_cuda(cudaSetDevice(ordinal), "cudaSetDevice");
    comms_.push_back(connect(options));
    if (!device_) {
      const cudaDeviceProp properties = properties_of(ordinal);
      poller_ = {options.timeout_seconds, pinning.placement().cores_shared, [this] {
                   for (const Communicator& comm : comms_) comm.check();
                 }};
      device_.emplace(poller_, properties.multiProcessorCount, properties.l2CacheSize);
    }
    return {.comm = comms_.back(),
            .options = options,
            .device = *device_,
            .gpu_limits = &limits_,
            .make_gpu_kernels = [&device = *device_] { return make_cuda_layer_kernels(device); }};
  }

  void describe(const Pinning& pinning, RankRecord& record) override {
    if (!device_) return;
    const cudaDeviceProp properties = properties_of(pinning.gpu_ordinal());
    const VisibleGpu& gpu = inventory_.gpus[world_.rank()];
    record.environment.insert({{keys::gpu_name, properties.name},
                               {keys::gpu_bus_id, gpu.bus_id.data()},
                               {keys::gpu_uuid, gpu.uuid.data()},
                               {keys::cuda_driver, cuda_driver_version()},
                               {keys::cuda_runtime, cuda_runtime_version()},
                               {keys::nccl, library_versions().at("nccl")}});
    if (!world_.agree(lower(properties.name).find("simulated") == std::string::npos))
      record.environment[keys::simulated] = "1";
    if (!inventory_.sharing.empty()) record.environment[keys::shared_gpu] = "1";
    if (!inventory_.host_gap.empty())
      record.environment[keys::gpu_finding] =
          "GPU traffic may take a slower route than NVLink: " + inventory_.host_gap;

    if (!topology_.empty()) record.attachments[keys::nccl_xml] = topology_;
    limits_ = {.memory_rate = memory_rate(pinning.gpu_ordinal()),
               .cache_bytes = static_cast<double>(properties.l2CacheSize),
               .peer_access = inventory_.peer_access,
               .shared = !inventory_.sharing.empty()};
    read_links(hosts_, pinning, inventory_.gpus, record, limits_);
    add_domains(world_, hosts_, inventory_.domain_of, limits_);
  }

  double free_bytes() const override {
    if (!device_) return INFINITY;
    std::size_t free = 0;
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<double>(free) / inventory_.users;
  }

 private:
  /// Keeps the topology that NCCL dumps if the route starts it.
  Communicator connect(const CommOptions& options) {
    std::optional<Communicator> comm;
    std::string dump = with_topology_dump(hosts_, [&] { comm.emplace(world_.handle(), options); });
    if (!dump.empty()) topology_ = std::move(dump);
    return comm.value();  // NOLINT(bugprone-unchecked-optional-access)
  }

  MpiRanks& world_;
  MpiRanks& hosts_;
  std::vector<VisibleGpu> visible_;
  GpuInventory inventory_;
  std::vector<Communicator> comms_;
  std::string topology_;
  Poller poller_;
  std::optional<CudaDevice> device_;
  GpuLimits limits_;
};

}  // namespace

void set_gpu_variables(const Texts& variables) {
  // Streams beyond CUDA's usual 8 work queues would wait for each other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 0);
}

std::unique_ptr<Gpus> find_gpus(MpiRanks& world, MpiRanks& hosts) {
  GpuSearch search = search_gpus(world);
  // Going on without the GPUs would hide a node that needs mending. Its first rank ends the run.
  const std::vector<char> outdated = world.all_gather(static_cast<char>(!search.outdated.empty()));
  const auto first = std::ranges::find(outdated, 1);
  if (first - outdated.begin() == world.rank())
    throw RunError("{}, or choose --backend mpi,shm", search.outdated);
  if (first != outdated.end()) world.rest();
  if (!search.obstacle.empty()) return nullptr;
  return std::make_unique<CudaGpus>(world, hosts, std::move(search.visible));
}

}  // namespace moebench
