#include "gpu.hpp"

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "cases.hpp"
#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/control.hpp"

namespace moebench::testing {
namespace {

constexpr std::size_t margin_bytes = 64;

std::byte* allocate(std::size_t bytes) {
  void* memory = nullptr;
  ok(cudaMalloc(&memory, bytes));
  ok(cudaMemset(memory, 0, bytes));
  ok(cudaDeviceSynchronize());
  return static_cast<std::byte*>(memory);
}

}  // namespace

int run_on_gpu(const std::function<int()>& program) {
  // Virtual ranks wait for each other: none may queue behind another, or wait to load a kernel.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    std::cout << "skipped: this needs a GPU, and "
              << (driver == 0 ? "there is no CUDA driver" : cudaGetErrorString(status)) << '\n';
    return 77;
  }
  try {
    std::cout << "on " << gpu().name << '\n';
    return program();
  } catch (const std::exception& error) {
    std::cout << "error: " << error.what() << '\n';
    return 1;
  }
}

void ok(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

const cudaDeviceProp& gpu() {
  static const cudaDeviceProp properties = [] {
    cudaDeviceProp found{};
    ok(cudaGetDeviceProperties(&found, 0));
    return found;
  }();
  return properties;
}

bool simulated() { return std::string_view(gpu().name).find("Simulated") != std::string::npos; }

int blocks_each(int ranks) {
  return simulated() ? 2 : std::max(gpu().multiProcessorCount / ranks, 1);
}

Memory::Memory(std::size_t bytes, std::size_t skew)
    : bytes_(bytes), skew_(skew), base_(allocate(skew + bytes + margin_bytes), cudaFree) {}

void Memory::transfer(void* to, const void* from, std::size_t bytes) {
  ok(cudaDeviceSynchronize());
  if (bytes > 0) ok(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  ok(cudaDeviceSynchronize());
}

void Memory::check_margin() const {
  Bytes margin(margin_bytes);
  transfer(margin.data(), data() + bytes_, margin_bytes);
  require_equal(margin, Bytes(margin_bytes), "the bytes past a buffer's end");
}

Owned<void*> allocate_mapped(std::size_t bytes) {
  void* memory = nullptr;
  ok(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped));
  std::fill_n(static_cast<std::byte*>(memory), bytes, std::byte{0});
  return {memory, cudaFreeHost};
}

VirtualRanks::VirtualRanks(int size, double timeout_seconds)
    : word_(allocate_mapped(sizeof(cuda::FailureWord))) {
  team_.size = size;
  team_.timeout = {static_cast<std::uint64_t>(timeout_seconds * 1e9),
                   static_cast<cuda::FailureWord*>(word_.get())};
  for (int rank = 0; rank < size; ++rank) {
    cudaStream_t stream = nullptr;
    ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    streams_.emplace_back(stream, cudaStreamDestroy);
    team_.signals.at(rank) = signals_.emplace_back(sizeof(cuda::Signals)).data<cuda::Signals>();
  }
}

cuda::Team VirtualRanks::team_of(int rank) const {
  cuda::Team team = team_;
  team.rank = rank;
  return team;
}

void VirtualRanks::try_run(const Work& work) {
  for (int rank = 0; rank < size(); ++rank) work(streams_[rank].get(), team_of(rank));
  ok(cudaDeviceSynchronize());
}

void VirtualRanks::run(const Work& work) {
  try_run(work);
  if (failure().failure == cuda::Failure::none) return;
  throw Wrong("a kernel gave up with failure " +
              std::to_string(static_cast<int>(failure().failure)) + " at member " +
              std::to_string(failure().peer));
}

VirtualRanks::Work VirtualRanks::capture(const Work& work) {
  const std::size_t first = graphs_.size();
  for (int rank = 0; rank < size(); ++rank) {
    cudaStream_t stream = streams_[rank].get();
    ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    work(stream, team_of(rank));
    cudaGraph_t graph = nullptr;
    ok(cudaStreamEndCapture(stream, &graph));
    const Owned<cudaGraph_t> owner(graph, cudaGraphDestroy);
    cudaGraphExec_t ready = nullptr;
    ok(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    graphs_.emplace_back(ready, cudaGraphExecDestroy);
    ok(cudaGraphUpload(ready, stream));
  }
  ok(cudaDeviceSynchronize());
  return [this, first](cudaStream_t stream, const cuda::Team& team) {
    ok(cudaGraphLaunch(graphs_[first + team.rank].get(), stream));
  };
}

void fall_behind(cudaStream_t stream) { ok(cuda::sleep(stream, 10'000'000)); }

void copy_in_turn(cudaStream_t stream, const Memory& to, const Memory& from) {
  cuda::Copies copies;
  copies.list.push_back({to.data(), from.data(), from.size()});
  ok(cuda::copy(stream, copies, 1));
}

}  // namespace moebench::testing
