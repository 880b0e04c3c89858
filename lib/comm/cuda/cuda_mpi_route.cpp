#include "comm/cuda/device.hpp"
#include "comm/mpi/route.hpp"

// Extensions of Open MPI and of MPICH's family. They are null in an MPI that lacks them.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
[[gnu::weak]] int MPIX_Query_cuda_support();
[[gnu::weak]] int MPIX_GPU_query_support(int gpu_type, int* is_supported);
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
}

namespace moebench {
namespace {

bool mpi_is_cuda_aware() {
  constexpr int mpich_cuda = 0;
  int aware = 0;
  if (MPIX_Query_cuda_support != nullptr) {
    aware = MPIX_Query_cuda_support();
  } else if (MPIX_GPU_query_support != nullptr) {
    MPIX_GPU_query_support(mpich_cuda, &aware);
  }
  return aware != 0;
}

}  // namespace

RouteType cuda_mpi_route() {
  return {{.name = "cuda-mpi", .on_gpu = true}, [](RouteSetup setup) {
            comm::CudaDevice::open(setup);
            if (setup.ranks->agree(mpi_is_cuda_aware())) return make_mpi_route(std::move(setup));
            throw Refusal(
                "this MPI library does not report that it is CUDA-aware; load one that is, and "
                "switch its GPU support on");
          }};
}

}  // namespace moebench
