#pragma once

#include <memory>
#include <optional>

#include "bench/site.hpp"
#include "core/pulse.hpp"
#include "gpu/gpus.hpp"
#include "launch/mpi_session.hpp"
#include "measure/settings.hpp"

namespace moebench {

/// The options that a Venue reads.
std::vector<Option> site_options();

/// Owns what a Site refers to: communicators, pinning, devices and back ends. Making and destroying
/// it is collective.
class Venue {
 public:
  Venue(const Arguments& arguments, const MpiSession& session, Cache cache, Pulse& pulse);

  const Site& site() const { return *site_; }
  /// This rank's environment, without cases.
  const RankRecord& record() const { return record_; }
  /// The axes that the machine adds to every case's key.
  const Texts& axes() const { return axes_; }

 private:
  std::unique_ptr<Communicator> hosts_;
  std::unique_ptr<Communicator> world_;
  std::unique_ptr<Gpus> gpus_;
  std::optional<Seating> seating_;
  RankRecord record_;
  Texts axes_;
  std::unique_ptr<Device> host_;
  Backends backends_;
  std::optional<MemoryBudget> memory_;
  std::unique_ptr<Site> site_;
};

}  // namespace moebench
