#pragma once

#include <memory>
#include <optional>

#include "base/heartbeat.hpp"
#include "base/mpi/shared_memory.hpp"
#include "bench/context.hpp"
#include "measure/floor/cores.hpp"
#include "measure/sampler.hpp"
#include "run/gpus/gpus.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {

/// The options that a JobSetup reads.
std::vector<Option> context_options();
PinOptions read_pin_options(const Arguments& arguments);

/// Owns what a Context refers to: communicators, pinning, devices and back ends. Making and
/// destroying it is collective.
class JobSetup {
 public:
  /// One that never `communicates` gets no back ends, and all GPUs to check in their place.
  JobSetup(const Arguments& arguments, const MpiSession& session, Cache cache, Heartbeat& heartbeat,
           bool communicates = true);

  const Context& context() const { return *context_; }
  /// This rank's environment, without cases.
  const RankRecord& record() const { return record_; }
  const Cores& cores() const { return cores_; }
  /// The axes that the machine adds to every case's key.
  const Texts& axes() const { return axes_; }

 private:
  std::unique_ptr<MpiRanks> hosts_;
  std::unique_ptr<MpiRanks> world_;
  std::unique_ptr<Gpus> gpus_;
  std::optional<Pinning> pinning_;
  RankRecord record_;
  Texts axes_;
  std::unique_ptr<Device> host_;
  Backends backends_;
  std::optional<SharedMemory> probed_;
  Cores cores_;
  std::optional<MemoryBudget> memory_;
  std::unique_ptr<Context> context_;
};

}  // namespace moebench
