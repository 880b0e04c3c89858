#include <bit>

#include "base/error.hpp"
#include "bench/layer/dense.hpp"
#include "bench/node/part.hpp"
#include "measure/device/host_device.hpp"

namespace moebench {
namespace {

/// One product, so that every result is checked.
DenseShape gpu_product(const GpuShape& gpu) {
  DenseShape shape(1e6, Dtype::bf16);
  shape.width = gpu.width;
  shape.rows = 2 * gpu.width;
  shape.repeats = 1;
  return shape;
}

class GpuProductTrial final : public Trial {
 public:
  GpuProductTrial(OpenGpu& gpu, const GpuShape& shape)
      : gpu_(gpu), kernels_(load(gpu)), product_(gpu.device(), *kernels_, gpu_product(shape)) {}

  Device& device() override { return gpu_.device(); }
  void prepare(const Turn& /*turn*/) override {}
  void run(const Turn& /*turn*/, Timer& /*timer*/) override { product_.run(); }
  Fault check(const Turn& /*turn*/) override { return product_.check(); }

 private:
  static std::unique_ptr<LayerKernels> load(OpenGpu& gpu) try {
    return gpu.make_kernels();
  } catch (const RunError& error) {
    throw Untestable(error.what());
  }

  OpenGpu& gpu_;
  std::unique_ptr<LayerKernels> kernels_;
  DenseProduct product_;
};

/// Each sample copies a new pattern, in the next of the `windows` of both buffers.
class GpuCopyTrial final : public Trial {
 public:
  GpuCopyTrial(OpenGpu& gpu, PartTest test, std::size_t bytes, std::size_t windows)
      : gpu_(gpu),
        bytes_(bytes),
        windows_(windows),
        from_(make_side(test == PartTest::to_gpu)),
        to_(make_side(test == PartTest::from_gpu)) {}

  Device& device() override { return gpu_.device(); }
  void prepare(const Turn& /*turn*/) override {
    ++key_;
    from_.checks.fill_pattern(window(from_), key_);
  }
  void run(const Turn& /*turn*/, Timer& /*timer*/) override {
    gpu_.copy(window(to_).data(), window(from_).data(), bytes_);
  }
  Fault check(const Turn& /*turn*/) override {
    return pattern_fault(to_.checks, window(to_), key_);
  }

 private:
  struct Side {
    Buffer buffer;
    Checks& checks;
  };

  Side make_side(bool on_host) const {
    if (on_host) return {gpu_.allocate_locked(windows_ * bytes_), *host_checks_};
    return {gpu_.device().allocate(windows_ * bytes_), gpu_.device().checks()};
  }
  std::span<std::byte> window(const Side& side) const {
    return {side.buffer.get() + key_ % windows_ * bytes_, bytes_};
  }

  OpenGpu& gpu_;
  std::size_t bytes_, windows_;
  std::unique_ptr<Checks> host_checks_ = make_host_checks();
  Side from_, to_;
  std::uint32_t key_ = 0;
};

class GpuPart final : public Part {
 public:
  GpuPart(const LocalGpu& gpu, std::vector<int> near, const Pinning& pinning, bool burn_in)
      : gpu_(gpu),
        shape_(gpu.multiprocessors),
        near_(std::move(near)),
        pinning_(pinning),
        burn_in_(burn_in) {}

  void enter() override {
    try {
      if (!near_.empty()) pinning_.move_thread(near_);
    } catch (const RunError&) {
      // This rank's cgroup withholds them, so it stays where its launcher put it.
      near_.clear();
    }
    if (open_) return open_->make_current();
    std::unique_ptr<OpenGpu> opened = gpu_.open();
    if (!opened || opened->free_bytes() < least_free_windows * window_bytes())
      throw Untestable("another process holds the GPU or its memory");
    open_ = std::move(opened);
  }

  std::unique_ptr<Trial> make_trial(PartTest test) override {
    if (test == PartTest::product) return std::make_unique<GpuProductTrial>(*open_, shape_);
    return std::make_unique<GpuCopyTrial>(*open_, test, shape_.bytes(test),
                                          burn_in_ && test == PartTest::memory ? windows() : 1);
  }

 private:
  /// The buffers of all tests together are smaller than this many of the memory test's.
  static constexpr double least_free_windows = 5;

  double window_bytes() const { return static_cast<double>(shape_.bytes(PartTest::memory)); }
  std::size_t windows() const {
    constexpr double most = 128;
    const double fit = 0.9 * open_->free_bytes() / window_bytes() - least_free_windows;
    return static_cast<std::size_t>(std::clamp(fit / 2, 1.0, most));
  }

  const LocalGpu& gpu_;
  GpuShape shape_;
  std::vector<int> near_;
  const Pinning& pinning_;
  bool burn_in_;
  std::unique_ptr<OpenGpu> open_;
};

}  // namespace

// On an A100 or later that is 8192, with copies of 1 GiB, which no cache holds.
GpuShape::GpuShape(std::size_t multiprocessors)
    : width(std::min<std::size_t>(8192, std::bit_ceil(48 * multiprocessors + 1))) {}

std::size_t GpuShape::bytes(PartTest test) const {
  return (test == PartTest::memory ? 16 : 2) * width * width;
}

double GpuShape::work(PartTest test) const {
  if (test == PartTest::product) return gpu_product(*this).flops();
  return static_cast<double>((test == PartTest::memory ? 2 : 1) * bytes(test));
}

std::unique_ptr<Part> make_gpu_part(const LocalGpu& gpu, std::vector<int> near,
                                    const Pinning& pinning, bool burn_in) {
  return std::make_unique<GpuPart>(gpu, std::move(near), pinning, burn_in);
}

}  // namespace moebench
