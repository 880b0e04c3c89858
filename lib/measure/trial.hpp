#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/heartbeat.hpp"
#include "measure/device/device.hpp"
#include "measure/device/timer.hpp"

namespace moebench {

/// One step of one sample.
struct Turn {
  std::size_t step = 0;
  /// Operations in a sample, each on buffers of its own: its slot.
  std::size_t batch = 1;
  /// Says which inputs to use. It is the same on every rank and back end.
  std::uint64_t variant = 0;
  /// False if the inputs of this variant were written for the last sample and should stay. The
  /// outputs must then be spoilt, or the last sample's would pass the check.
  bool refill = true;
  /// Whether run() may time its phases.
  bool phases = true;
  /// For a run() that can outlast the watchdog's patience; may be null.
  Heartbeat* heartbeat = nullptr;

  /// The variant of one slot. The stride is odd so that slots differ modulo any power of two.
  std::uint64_t variant_of(std::size_t slot) const { return variant + slot * 1000003; }
};

/// What was wrong, such as "element 7: expected 1, found 2".
using Fault = std::optional<std::string>;

/// `place` names the buffer, as in "the block from rank 3".
std::string describe(const Difference& difference, std::string_view place);

/// One back end's buffers and operations for an experiment. A sample is prepare, run and check for
/// each step in turn; only run() is timed, and all ranks start it together.
class Trial {
 public:
  virtual ~Trial() = default;

  virtual Device& device() = 0;
  /// The queue whose events time run(), or null for the host's clock.
  virtual Queue* timed_queue() { return &device().main_queue(); }

  /// Whether timing a phase slows run(), as an event between two kernels does. The phases are then
  /// timed in samples of their own.
  virtual bool phases_take_time() const { return false; }
  /// Whether to keep when each phase of the step's median sample began and ended.
  virtual bool has_timeline(std::size_t /*step*/) const { return false; }

  virtual void prepare(const Turn& turn) = 0;
  /// The whole batch.
  virtual void run(const Turn& turn, Timer& timer) = 0;
  /// Notes figures of the batch just run, outside the timed region.
  virtual void annotate(const Turn& /*turn*/, Timer& /*timer*/) {}
  /// Not called for samples that the user chose to leave unchecked.
  virtual Fault check(const Turn& turn) = 0;
  /// What the step just run left in device memory, for a checksum.
  virtual std::vector<std::span<const std::byte>> outputs(const Turn& /*turn*/) { return {}; }
};

}  // namespace moebench
