#include "base/cuda/inventory.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "measure/cuda/device.hpp"
#include "run/gpus/gpus.hpp"

namespace moebench {
namespace {

class OpenCudaGpu final : public OpenGpu {
 public:
  OpenCudaGpu(int ordinal, const cudaDeviceProp& properties, double timeout_seconds)
      : ordinal_(ordinal),
        // A burn-in keeps every core busy, so waiting must not take one.
        poller_{timeout_seconds, true},
        device_(poller_, properties.multiProcessorCount, properties.l2CacheSize) {}

  void make_current() override { check_cuda(cudaSetDevice(ordinal_), "cudaSetDevice"); }
  Device& device() override { return device_; }
  double free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return static_cast<double>(free);
  }
  std::unique_ptr<LayerKernels> make_kernels() override { return make_cuda_layer_kernels(device_); }
  Buffer allocate_locked(std::size_t bytes) override { return allocate_pinned(bytes); }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    device_.main_queue().copy(to, from, bytes);
  }

 private:
  int ordinal_;
  Poller poller_;
  CudaDevice device_;
};

LocalGpu local_gpu(int ordinal, double timeout_seconds) {
  const cudaDeviceProp properties = properties_of(ordinal);
  const auto open = [=]() -> std::unique_ptr<OpenGpu> {
    const cudaError_t code = cudaSetDevice(ordinal);
    if (code == cudaErrorDevicesUnavailable || code == cudaErrorMemoryAllocation) return nullptr;
    check_cuda(code, "cudaSetDevice");
    return std::make_unique<OpenCudaGpu>(ordinal, properties, timeout_seconds);
  };
  return {identify_gpu(ordinal), properties.name,
          static_cast<std::size_t>(properties.multiProcessorCount),
          lower(properties.name).find("simulated") != std::string::npos, open};
}

}  // namespace

LocalGpus find_local_gpus(int ordinal, double timeout_seconds) try {
  int count = 0;
  const cudaError_t code = cudaGetDeviceCount(&count);
  if (code == cudaErrorStubLibrary || code == cudaErrorInsufficientDriver)
    return {.absence = "no driver for CUDA " + cuda_runtime_version() + " is installed"};
  if (code != cudaErrorNoDevice) check_cuda(code, "cudaGetDeviceCount");
  LocalGpus found;
  for (int i = 0; i < count; ++i) {
    if (ordinal < 0 || i == ordinal) found.gpus.push_back(local_gpu(i, timeout_seconds));
  }
  return found;
} catch (const RunError& error) {
  return {.absence = error.what(), .broken = true};
}

}  // namespace moebench
