#pragma once

#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/call.hpp"
#include "comm/api/copy_batch.hpp"
#include "comm/api/device.hpp"
#include "comm/api/moe_slot.hpp"

namespace moebench {

struct RouteType;

/// What a route is made from.
struct RouteSetup {
  const RouteType& type;
  /// With every default filled in.
  CommOptions options;
  std::unique_ptr<MpiRanks> ranks;
  /// Null unless it is a subset of another communicator, whose device it shares.
  std::shared_ptr<comm::Device> device;
};

/// A kind of route. Its file defines `RouteType <name>_route()`, and routes.cpp lists it.
struct RouteType {
  RouteInfo info;
  /// Collective. Throws Refusal if something that it needs is missing.
  std::function<std::shared_ptr<Route>(RouteSetup setup)> make;
};

/// Adds a route under a new name, before any communicator is made or routes() is kept.
void add_route(RouteType type);
/// Throws std::invalid_argument if there is none of that name.
const RouteType& find_route(const std::string& name);
/// Those of CUDA and NCCL; none in a build without them.
std::map<std::string, std::string> gpu_library_versions();

/// One way of moving data among some ranks. What it makes does not outlive it.
class Route {
 public:
  explicit Route(RouteSetup setup) : setup_(std::move(setup)) {
    call.rank = ranks().rank();
    call.ranks = ranks().size();
  }
  virtual ~Route() = default;

  const RouteInfo& info() const { return setup_.type.info; }
  const CommOptions& options() const { return setup_.options; }
  MpiRanks& ranks() const { return *setup_.ranks; }
  comm::Device& device() const { return *setup_.device; }
  std::shared_ptr<Route> subset(MPI_Comm part) const {
    return setup_.type.make({setup_.type, options(), ranks().subset(part), setup_.device});
  }

  virtual Buffer allocate(std::size_t bytes) { return device().allocate(bytes); }
  virtual Buffer allocate_registered(std::size_t bytes) { return allocate(bytes); }
  virtual void group(const std::function<void()>& runs) { runs(); }
  virtual MemoryNeed need(std::size_t bytes) const { return private_need(bytes); }
  /// Of the device's own memory.
  MemoryNeed private_need(std::size_t bytes) const {
    const auto all = static_cast<double>(bytes);
    return info().on_gpu ? MemoryNeed{.gpu_bytes = all} : MemoryNeed{all};
  }

  // These work on `call`. Unless it is `split`, finish() follows start() at once.
  virtual void prepare() {}
  virtual void start(Stream stream, bool split) = 0;
  virtual void finish(Stream /*stream*/) {}
  /// Between those two, does what needs no wait for another rank.
  virtual void progress() {}
  virtual Forecast forecast(const Collective& collective, int size, bool in_place) const = 0;

  /// `room` outlives the slot.
  virtual std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) = 0;
  virtual MemoryNeed moe_need(const MoeRoom& room) const = 0;
  virtual std::unique_ptr<CopyBatch> make_copies(const CopyPlan& plan) = 0;
  virtual MemoryNeed copies_need(const CopyPlan& plan) const {
    return need(CopyBatch::bytes_for(plan, info()));
  }

  Call call;
  /// Set while `call` is between its start and its finish.
  comm::Device::Join under_way;

 private:
  RouteSetup setup_;
};

/// Throws std::invalid_argument if the route lacks that kind of work.
inline void require_support(const RouteInfo& route, Support support, const char* work) {
  if (support == Support::none) throw std::invalid_argument(route.name + " offers no " + work);
}

}  // namespace moebench
