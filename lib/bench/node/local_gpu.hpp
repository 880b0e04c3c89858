#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/visible_gpu.hpp"
#include "bench/layer/products/kernels.hpp"
#include "measure/device/device.hpp"

namespace moebench {

/// A GPU that is worked on without a back end.
class OpenGpu {
 public:
  virtual ~OpenGpu() = default;

  /// A thread calls this before it uses or frees anything of the GPU.
  virtual void make_current() = 0;
  virtual Device& device() = 0;
  virtual double free_bytes() const = 0;
  /// Throws RunError if their library cannot be loaded.
  virtual std::unique_ptr<LayerKernels> make_kernels() = 0;
  /// Host memory that the GPU copies at full speed.
  virtual Buffer allocate_locked(std::size_t bytes) = 0;
  /// Between any two kinds of memory, on the device's main queue.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
};

struct LocalGpu {
  VisibleGpu id;
  std::string name;
  std::size_t multiprocessors = 0;
  bool simulated = false;
  /// Makes it current on the calling thread. Null if another process has taken it.
  std::function<std::unique_ptr<OpenGpu>()> open;
};

struct LocalGpus {
  std::vector<LocalGpu> gpus;
  /// Why there are none.
  std::string absence;
  /// Whether that is an error of the driver or a GPU.
  bool broken = false;
};

}  // namespace moebench
