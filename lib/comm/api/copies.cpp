#include "base/cast.hpp"
#include "comm/api/route.hpp"

namespace moebench {
namespace {

std::size_t buffer_stride(const CopyPlan& plan, const RouteInfo& route) {
  return round_up(plan.bytes, route.on_gpu ? 256 : 64);
}

}  // namespace

CopyBatch::CopyBatch(const MpiRanks& ranks, CopyPlan plan, const RouteInfo& route)
    : ranks_(ranks), plan_(std::move(plan)), stride_(buffer_stride(plan_, route)) {}

std::size_t CopyBatch::bytes_for(const CopyPlan& plan, const RouteInfo& route) {
  const std::size_t buffers = plan.sources.size() + (plan.targets.empty() ? 0 : 1);
  return buffers * plan.slots * buffer_stride(plan, route);
}

void CopyBatch::start_messages(Messages& messages, bool remote_only) const {
  const auto wanted = [&](int peer) { return !remote_only || !ranks_.is_neighbour(peer); };
  for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
    for (std::size_t i = 0; i < plan_.sources.size(); ++i) {
      const int source = plan_.sources[i];
      if (wanted(source)) messages.receive(incoming(i, slot).data(), plan_.bytes, source);
    }
  }
  for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
    for (const int target : plan_.targets) {
      if (wanted(target)) messages.send(outgoing(slot).data(), plan_.bytes, target);
    }
  }
}

void CopyBatch::ping_pong_by_message() const {
  const int count = narrow<int>(plan_.bytes);
  const int peer = plan_.sources[0];
  MPI_Comm comm = ranks_.handle();
  for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
    if (plan_.sends(ranks_.rank(), slot)) {
      check_mpi(MPI_Send(outgoing(slot).data(), count, MPI_BYTE, peer, 0, comm), "MPI_Send");
    } else {
      check_mpi(
          MPI_Recv(incoming(0, slot).data(), count, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE),
          "MPI_Recv");
    }
  }
}

Copies::Copies(Communicator& comm, const CopyPlan& plan) : route_(comm.route_) {
  require_support(comm.info(), comm.info().copies, "copies");
  const auto known = [&](int rank) { return rank >= 0 && rank < comm.size(); };
  if (!std::ranges::all_of(plan.sources, known) || !std::ranges::all_of(plan.targets, known))
    throw std::invalid_argument("a source or target is no rank of this communicator");
  if (plan.ping_pong && (plan.sources.size() != 1 || plan.sources != plan.targets))
    throw std::invalid_argument("a ping-pong has one peer, as both source and target");
  if (std::ranges::count(comm.info().copy_methods, plan.method) == 0)
    throw std::invalid_argument("the route lacks that method; choose one of its copy_methods");
  batch_ = route_->make_copies(plan);
}

MemoryNeed Copies::need(const Communicator& comm, const CopyPlan& plan) {
  return comm.route_->copies_need(plan);
}

std::span<std::byte> Copies::outgoing(std::size_t slot) const { return batch_->outgoing(slot); }
std::span<std::byte> Copies::incoming(std::size_t source, std::size_t slot) const {
  return batch_->incoming(source, slot);
}

void Copies::run(Stream stream) {
  route_->device().join_all(stream);
  batch_->run(stream);
}

}  // namespace moebench
