#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// As much of Metal as the primitives need. Failures throw RunError with Metal's own words.

namespace moebench::metal {

/// Memory that the CPU and the GPU share.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual std::span<std::byte> bytes() = 0;
};

/// A kernel compiled for this GPU.
class Pipeline {
 public:
  virtual ~Pipeline() = default;
  virtual std::size_t simd_width() const = 0;
  virtual std::size_t most_threads() const = 0;
};

class Library {
 public:
  virtual ~Library() = default;
  virtual std::unique_ptr<Pipeline> pipeline(const std::string& kernel) = 0;
};

/// What a kernel finds at [[buffer(index)]].
struct Binding {
  unsigned index = 0;
  Buffer* buffer = nullptr;
  std::size_t offset_bytes = 0;
};

struct Grid {
  std::size_t groups = 1;
  std::size_t threads = 1;  ///< In a group.
  /// At [[threadgroup(0)]]. A multiple of 16.
  std::size_t group_bytes = 0;
};

struct Dispatch {
  const Pipeline* pipeline = nullptr;
  Grid grid;
  /// Copied to [[buffer(0)]].
  std::vector<std::byte> arguments;
  std::vector<Binding> bindings;
};

struct DeviceInfo {
  std::string name;  ///< The chip, as in "Apple M2 Pro".
  std::optional<int> gpu_cores;
  std::size_t max_buffer_bytes = 0;
  bool simulated = false;
};

/// Outlives what it makes.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceInfo info() const = 0;
  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
  /// The shaders as they were precompiled for this kind of device; empty if they were not.
  virtual std::string_view metallib() const = 0;
  virtual std::unique_ptr<Library> load(std::string_view metallib) = 0;
  /// With safe maths.
  virtual std::unique_ptr<Library> compile(const std::string& source) = 0;
  /// Each sees what the last wrote. Blocks until all are done, and returns the GPU's seconds.
  virtual double run(std::span<const Dispatch> dispatches) = 0;
};

struct Found {
  std::unique_ptr<Device> device;
  std::string reason;  ///< Why there is none.
};

/// The reason for a GPU that does not report the family Apple7. A virtual machine's reports Apple5,
/// whatever chip lies beneath it.
inline std::string why_unfit(const std::string& gpu_name) {
  if (gpu_name.find("Paravirtual") == std::string::npos)
    return gpu_name + " is not a GPU of Apple silicon; use a Mac with an M1 or later";
  return gpu_name +
         " is a virtual machine's GPU, which does not report the features of an M1; "
         "run on the Mac itself";
}

/// Defined by the library that the program links: moebench_metal_device or a simulator.
Found find_device();

}  // namespace moebench::metal
