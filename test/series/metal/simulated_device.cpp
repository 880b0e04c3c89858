#include "simulated_device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "base/blocks.hpp"
#include "base/clock.hpp"
#include "base/names.hpp"
#include "base/units.hpp"
#include "kernels/metal/embedded.hpp"
#include "simulated_kernel.hpp"

namespace moebench::metal {
namespace {

constexpr auto defect_names = std::to_array<Name<Defect>>({{Defect::none, "none"},
                                                           {Defect::no_metallib, "no_metallib"},
                                                           {Defect::bad_metallib, "bad_metallib"},
                                                           {Defect::wrong_result, "wrong_result"},
                                                           {Defect::device_error, "device_error"},
                                                           {Defect::idle, "idle"},
                                                           {Defect::wide_simd, "wide_simd"}});

/// Ends at a page that faults, and starts with as much NaN as fits on the page before another.
class GuardedBuffer final : public Buffer {
 public:
  explicit GuardedBuffer(std::size_t bytes) {
    const std::size_t usable = round_up(bytes, guard_bytes);
    const std::size_t total = usable + 2 * guard_bytes;
    void* memory = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw RunError("the simulated GPU has no room for {} bytes", bytes);
    mapping_ = {static_cast<std::byte*>(memory), total};
    const std::span<std::byte> inside = mapping_.subspan(guard_bytes, usable);
    mprotect(inside.data(), usable, PROT_READ | PROT_WRITE);
    std::fill(inside.begin(), inside.end(), std::byte{0xff});
    bytes_ = inside.last(bytes);
  }
  ~GuardedBuffer() override { munmap(mapping_.data(), mapping_.size()); }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  std::span<std::byte> bytes() override { return bytes_; }

 private:
  /// A multiple of every page size.
  static constexpr std::size_t guard_bytes = 64 * kib;

  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

class SimulatedLibrary final : public Library {
 public:
  SimulatedLibrary(std::string_view source, Defect defect)
      : source_(source), simd_width_(defect == Defect::wide_simd ? 64 : sim::warp_width) {}

  std::unique_ptr<Pipeline> pipeline(const std::string& kernel) override {
    return std::make_unique<SimulatedKernel>(kernel, source_, simd_width_);
  }

 private:
  std::string source_;
  std::size_t simd_width_;
};

class SimulatedDevice final : public Device {
 public:
  explicit SimulatedDevice(Simulation simulation) : simulation_(std::move(simulation)) {}

  DeviceInfo info() const override { return {"Simulated GPU", simulation_.gpu_cores, gib, true}; }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    if (bytes == 0 || bytes > info().max_buffer_bytes)
      throw RunError("Metal would refuse a buffer of {} bytes", bytes);
    return std::make_unique<GuardedBuffer>(bytes);
  }

  std::string_view metallib() const override {
    if (has(Defect::no_metallib)) return {};
    const std::string_view given = simulation_.precompiled_source;
    return given.empty() ? shader::flattened_source() : given;
  }

  std::unique_ptr<Library> load(std::string_view metallib) override {
    if (has(Defect::bad_metallib)) throw RunError("the metallib is for a newer system");
    return std::make_unique<SimulatedLibrary>(metallib, simulation_.defect);
  }

  std::unique_ptr<Library> compile(const std::string& source) override {
    if (source.find("#include \"") != std::string::npos)
      throw RunError("Metal has no include path at run time");
    return std::make_unique<SimulatedLibrary>(source, simulation_.defect);
  }

  double run(std::span<const Dispatch> dispatches) override {
    if (has(Defect::device_error)) throw RunError("Metal could not run a kernel: the GPU was lost");
    if (has(Defect::idle)) return 0;
    const double seconds = seconds_for([&] {
      for (const Dispatch& dispatch : dispatches) {
        static_cast<const SimulatedKernel*>(dispatch.pipeline)
            ->run(dispatch, sim::order_of_launch(launches_), launches_);
        ++launches_;
      }
    });
    if (has(Defect::wrong_result))
      *reinterpret_cast<float*>(dispatches.back().bindings.back().buffer->bytes().data()) += 100;
    return seconds;
  }

 private:
  bool has(Defect defect) const { return simulation_.defect == defect; }

  Simulation simulation_;
  std::uint64_t launches_ = 0;
};

}  // namespace

std::unique_ptr<Device> simulated_device(const Simulation& simulation) {
  return std::make_unique<SimulatedDevice>(simulation);
}

Found find_device() {
  constexpr const char* variable = "MOEBENCH_SIM_METAL_DEFECT";
  const char* name = std::getenv(variable);
  return {simulated_device(
      {.defect = name != nullptr ? parse_name(defect_names, name, variable) : Defect::none})};
}

}  // namespace moebench::metal
