#include "comm/mpi/route.hpp"

#include "comm/mpi/collectives.hpp"
#include "comm/mpi/sorted_moe.hpp"

namespace moebench {
namespace {

class MpiCopies final : public CopyBatch {
 public:
  MpiCopies(const Route& route, const CopyPlan& plan)
      : CopyBatch(route.ranks(), plan, route.info()),
        device_(route.device()),
        memory_(device_.allocate(bytes_for(plan, route.info()))),
        messages_(route.ranks().handle()) {
    use_memory(memory_.get());
  }

  void run(Stream stream) override {
    device_.wait(stream);
    if (plan().ping_pong) return ping_pong_by_message();
    start_messages(messages_, false);
    messages_.wait_all();
  }

 private:
  comm::Device& device_;
  Buffer memory_;
  Messages messages_;
};

class MpiRoute final : public Route {
 public:
  using Route::Route;

  void start(Stream stream, bool split) override { collectives_.start(call, stream, split); }
  void finish(Stream stream) override { collectives_.finish(call, stream); }
  void progress() override { collectives_.progress(); }
  Forecast forecast(const Collective& collective, int size, bool in_place) const override {
    // MPI allocates about a buffer of its own to reduce or to work in place, and many libraries
    // reduce a GPU's data in a copy of both operands on the host.
    const std::size_t bytes = whole_bytes(collective, size);
    if (!reduces(collective.op)) return {private_need(in_place ? bytes : 0)};
    return {private_need(bytes) + MemoryNeed{info().on_gpu ? 2 * static_cast<double>(bytes) : 0},
            MpiReduction::label(collective.dtype, collective.redop)};
  }

  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override {
    device().start_row_kernels();
    return make_sorted_moe(
        *this, room,
        [this](std::initializer_list<RowTransfer> transfers, Stream stream, MPI_Request* request) {
          device().wait(stream);
          for (const RowTransfer& transfer : transfers) all_to_all(ranks(), transfer, request);
        });
  }
  MemoryNeed moe_need(const MoeRoom& room) const override { return sorted_moe_need(*this, room); }
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& plan) override {
    return std::make_unique<MpiCopies>(*this, plan);
  }

 private:
  MpiCollectives collectives_{ranks().handle(), device(), info().on_gpu};
};

}  // namespace

std::shared_ptr<Route> make_mpi_route(RouteSetup setup) {
  if (!setup.device) setup.device = comm::make_kokkos_device(setup.options);
  return std::make_shared<MpiRoute>(std::move(setup));
}

RouteType mpi_route() {
  return {{.name = "mpi", .baseline = true, .scatters_to_front = true}, make_mpi_route};
}

}  // namespace moebench
