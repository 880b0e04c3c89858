#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "bench/node/local_gpu.hpp"
#include "measure/trial.hpp"
#include "record/case.hpp"
#include "run/launch/pinning.hpp"

namespace moebench {

enum class PartTest { product, memory, to_gpu, from_gpu };

inline constexpr auto part_test_names =
    std::to_array<Name<PartTest>>({{PartTest::product, "product"},
                                   {PartTest::memory, "memory"},
                                   {PartTest::to_gpu, "to_gpu"},
                                   {PartTest::from_gpu, "from_gpu"}});

/// A trial that times its work itself notes this figure, which then stands for a sample's time.
inline constexpr const char* own_time_us = "own_time_us";

/// A test cannot be made, through no fault of the part.
struct Untestable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A NUMA node or a GPU. One thread at a time works on it, and calls enter() first. Both
/// calls may throw Untestable.
class Part {
 public:
  virtual ~Part() = default;

  /// Moves the calling thread beside it.
  virtual void enter() = 0;
  /// The part outlives the trial.
  virtual std::unique_ptr<Trial> make_trial(PartTest test) = 0;
};

/// The memory of a NUMA node, and a thread on each of these cores of it.
struct NumaShape {
  std::vector<std::vector<int>> cores;
  /// Of each of a thread's two buffers.
  std::size_t bytes = 0;

  double work(PartTest test) const;
};

/// A GPU's tests grow with its multiprocessors, so that they last about as long on any.
struct GpuShape {
  explicit GpuShape(std::size_t multiprocessors);

  std::size_t bytes(PartTest test) const;
  double work(PartTest test) const;

  std::size_t width;
};

std::unique_ptr<Part> make_numa_part(const NumaShape& shape, const Pinning& pinning);
/// `near` are the CPUs beside it. In a `burn_in`, the test of memory walks through most of it.
std::unique_ptr<Part> make_gpu_part(const LocalGpu& gpu, std::vector<int> near,
                                    const Pinning& pinning, bool burn_in);

/// What a check found wrong in a copy of the pattern of `key`.
inline Fault pattern_fault(Checks& checks, std::span<const std::byte> data, std::uint32_t key) {
  const Verdict wrong = checks.check_pattern(data, key, Dtype::uint8);
  return wrong ? Fault(describe(*wrong, "the copy")) : Fault();
}

}  // namespace moebench
