#include <cstdlib>
#include <cstring>

#include "base/cuda/memory.hpp"
#include "routes.hpp"

namespace moebench::test {
namespace {

struct OwnGpu : testing::Environment {
  static inline cudaStream_t stream = nullptr;

  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0)
      GTEST_SKIP() << "no GPU: CUDA finds none";
    if (count < world_size()) {
      // NCCL lets ranks share a GPU if it takes them for hosts.
      setenv("NCCL_HOSTID", std::to_string(world_rank()).c_str(), 1);
      setenv("NCCL_MNNVL_ENABLE", "0", 0);
      setenv("NCCL_NET", "Socket", 0);
      setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    }
    check_cuda(cudaSetDevice(world_rank() % count), "cudaSetDevice");
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  }
};

const auto* const own_gpu = testing::AddGlobalTestEnvironment(new OwnGpu);

}  // namespace

bool is_tested(const RouteInfo& route) {
  if (!route.on_gpu) return false;
  try {
    const Communicator comm(MPI_COMM_WORLD, {.route = route.name, .share_gpu = true});
  } catch (const Refusal& refusal) {
    // A site's MPI need not take GPU memory, but the simulator's does.
    if (std::getenv("EVERY_ROUTE") == nullptr && std::strstr(refusal.what(), "CUDA-aware"))
      return false;
  }
  return true;
}

Buffer own_memory(std::size_t bytes) { return allocate_gpu(bytes); }

Stream own_stream() { return OwnGpu::stream; }

void transfer(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, own_stream()), "cudaMemcpyAsync");
  check_cuda(cudaStreamSynchronize(own_stream()), "cudaStreamSynchronize");
}

}  // namespace moebench::test
