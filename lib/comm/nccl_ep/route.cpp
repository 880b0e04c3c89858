#include "base/cuda/inventory.hpp"
#include "comm/cuda/device.hpp"
#include "comm/nccl_ep/limits.hpp"
#include "comm/nccl_ep/slot.hpp"

namespace moebench {
namespace {

/// NCCL EP's kernels need the bulk copies and the shared memory of Hopper or data-centre Blackwell.
std::string ep_gpu_obstacle() {
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
  const cudaDeviceProp gpu = properties_of(ordinal);
  if (gpu.major == 9 || gpu.major == 10) return {};
  return fmt::format("NCCL EP needs compute capability 9 or 10, and a GPU has {}.{}", gpu.major,
                     gpu.minor);
}

class NcclEpRoute final : public Route {
 public:
  using Route::Route;

  static std::shared_ptr<Route> make(RouteSetup setup) {
    comm::CudaDevice& device = comm::CudaDevice::open(setup);
    std::string problem = nccl_ep().problem;
    // NCCL EP would take a call that is still in progress for a failure, and exit.
    if (nccl_launches_from_threads())
      problem = "NCCL EP needs NCCL's calls to block; unset NCCL_COMM_BLOCKING";
    if (setup.options.share_gpu)
      problem = "NCCL EP's kernels need a GPU for each rank; do not share one";
    problem = setup.ranks->first_text(problem);
    if (!problem.empty()) throw Refusal(problem);
    device.start_nccl(*setup.ranks);
    device.record_choice("version", nccl_ep().version);
    return std::make_shared<NcclEpRoute>(std::move(setup));
  }

  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override {
    refuse_obstacles(room);
    return room.layout == MoeLayout::rank ? make_high_throughput_moe(*this, room)
                                          : make_low_latency_moe(*this, room);
  }
  MemoryNeed moe_need(const MoeRoom& room) const override {
    refuse_obstacles(room);
    return room.layout == MoeLayout::rank ? high_throughput_need(*this, room)
                                          : low_latency_need(*this, room);
  }

  void start(Stream /*stream*/, bool /*split*/) override {
    require_support(info(), info().collectives, "collectives");
  }
  Forecast forecast(const Collective& /*collective*/, int /*size*/,
                    bool /*in_place*/) const override {
    return {};
  }
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& /*plan*/) override {
    require_support(info(), info().copies, "copies");
    return nullptr;
  }

 private:
  void refuse_obstacles(const MoeRoom& room) const {
    const std::string obstacle = gpu_obstacle_.empty() ? nccl_ep_limit(*this, room) : gpu_obstacle_;
    if (!obstacle.empty()) throw Refusal(obstacle);
  }

  std::string gpu_obstacle_ = ranks().first_text(ep_gpu_obstacle());
};

}  // namespace

RouteType nccl_ep_route() {
  return {{.name = "nccl-ep",
           .on_gpu = true,
           .on_request = true,
           .collectives = Support::none,
           .copies = Support::none,
           .moe_dtypes = {Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::fp8, Dtype::mxfp8,
                          Dtype::mxfp4, Dtype::nvfp4},
           .adapter = true},
          NcclEpRoute::make};
}

}  // namespace moebench
