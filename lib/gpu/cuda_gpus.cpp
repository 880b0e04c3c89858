#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "gpu/census.hpp"
#include "gpu/cuda_backends.hpp"
#include "gpu/links.hpp"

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

class CudaGpus final : public Gpus {
 public:
  CudaGpus(std::vector<BackendKind> wanted, const GpuSettings& settings, MpiRanks& world,
           std::vector<VisibleGpu> visible)
      : wanted_(std::move(wanted)),
        world_(world),
        visible_(std::move(visible)),
        context_{.settings = settings} {}

  std::vector<VisibleGpu> visible() const override { return visible_; }

  void open(MpiRanks& hosts, const Pinning& pinning, RankRecord& record) override {
    const int ordinal = pinning.gpu_ordinal();
    census_ = take_census(world_, hosts, visible_, ordinal);
    if (!census_.sharing.empty()) return;
    check_cuda(cudaSetDevice(ordinal), "cudaSetDevice");
    mpi_obstacle_ = cuda_mpi_obstacle(world_);
    const bool needs_nccl = runs(BackendKind::nccl) || runs(BackendKind::ipc);
    if (!needs_nccl && !runs(BackendKind::cuda_mpi)) return;

    const cudaDeviceProp properties = properties_of(ordinal);
    describe(properties, record.environment);
    Watch& watch =
        watch_.emplace(context_.settings.timeout_seconds, pinning.placement().cores_shared);
    context_.device =
        &device_.emplace(watch, properties.multiProcessorCount, properties.l2CacheSize);
    context_.peer_access = census_.peer_access;
    context_.limits = {.memory_rate = memory_rate(ordinal),
                       .cache_bytes = static_cast<double>(properties.l2CacheSize)};
    const std::vector<int> sms = world_.all_gather(properties.multiProcessorCount);
    context_.blocks = *std::min_element(sms.begin(), sms.end());
    if (context_.settings.blocks > 0)
      context_.blocks = std::min(context_.blocks, context_.settings.blocks);
    if (needs_nccl) start_nccl(hosts, watch, record);
    read_links(hosts, pinning, census_.gpus, record, context_.limits);
  }

  double free_bytes() const override {
    if (!device_) return INFINITY;
    std::size_t free = 0;
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<double>(free);
  }

  std::string obstacle(BackendKind kind) const override {
    if (!census_.sharing.empty()) return census_.sharing;
    if (kind == BackendKind::cuda_mpi) return mpi_obstacle_;
    return kind == BackendKind::ipc ? census_.node_gap : "";
  }

  std::unique_ptr<Backend> make(BackendKind kind) override {
    return make_cuda_backend(kind, context_);
  }

 private:
  bool runs(BackendKind kind) const {
    return std::find(wanted_.begin(), wanted_.end(), kind) != wanted_.end() &&
           obstacle(kind).empty();
  }

  void describe(const cudaDeviceProp& properties, Texts& environment) {
    const VisibleGpu& gpu = census_.gpus[world_.rank()];
    environment.insert({{"gpu_name", properties.name},
                        {"gpu_bus_id", gpu.bus_id.data()},
                        {"gpu_uuid", gpu.uuid.data()},
                        {"cuda_driver", cuda_driver_version()},
                        {"cuda_runtime", cuda_runtime_version()},
                        {"nccl", nccl_version_text()}});
    if (!world_.agree(lower(properties.name).find("simulated") == std::string::npos))
      environment["simulated"] = "1";
    if (!census_.host_gap.empty())
      environment["gpu_finding"] =
          "GPU traffic may take a slower route than NVLink: " + census_.host_gap;
  }

  void start_nccl(const MpiRanks& hosts, Watch& watch, RankRecord& record) {
    const GpuSettings& settings = context_.settings;
    if (settings.register_buffers && !world_.agree(nccl_has_windows())) {
      throw InputError(
          "--register needs NCCL 2.27 or later, both to build and to run (this is {}); update "
          "NCCL, or leave it out",
          nccl_version_text());
    }
    std::string dump = with_topology_dump(hosts, [&] {
      context_.nccl = &nccl_.emplace(world_, watch, settings.blocks > 0 ? context_.blocks : 0);
    });
    if (!dump.empty()) record.attachments["nccl_xml"] = std::move(dump);
  }

  std::vector<BackendKind> wanted_;
  MpiRanks& world_;
  std::vector<VisibleGpu> visible_;
  GpuCensus census_;
  std::string mpi_obstacle_;
  std::optional<Watch> watch_;
  std::optional<CudaDevice> device_;
  std::optional<NcclComms> nccl_;
  GpuContext context_;
};

}  // namespace

std::unique_ptr<Gpus> find_cuda_gpus(const std::vector<BackendKind>& wanted,
                                     const GpuSettings& settings, MpiRanks& world) {
  // Streams beyond CUDA's usual 8 work queues would wait for each other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  // NCCL registers a graph's buffers by address and forgets them late, so it would take the next
  // case's buffers for the freed ones.
  setenv("NCCL_GRAPH_REGISTER", "0", 0);
  GpuSearch search = search_gpus(world);
  if (!search.obstacle.empty()) return no_gpus(search.obstacle);
  return std::make_unique<CudaGpus>(wanted, settings, world, std::move(search.visible));
}

}  // namespace moebench
