#include "comm/api/route.hpp"

namespace moebench {
namespace {

std::shared_ptr<Route> refuse(
    RouteSetup /*setup*/) {  // NOLINT(performance-unnecessary-value-param)
  throw Refusal("this moebench was built without CUDA; build it where CUDA and NCCL are installed");
}

}  // namespace

RouteType nccl_route() { return {{.name = "nccl", .on_gpu = true, .baseline = true}, refuse}; }
RouteType cuda_mpi_route() { return {{.name = "cuda-mpi", .on_gpu = true}, refuse}; }
RouteType ipc_route() { return {{.name = "ipc", .on_gpu = true, .peer_memory = true}, refuse}; }

std::map<std::string, std::string> gpu_library_versions() { return {}; }

}  // namespace moebench
