#include "comm/cuda/nccl_route.hpp"

#include <bit>

#include "comm/mpi/sorted_moe.hpp"

namespace moebench {
namespace {

ncclDataType_t nccl_type_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::int8:
      return ncclInt8;
    case Dtype::int32:
      return ncclInt32;
    case Dtype::int64:
      return ncclInt64;
    case Dtype::fp16:
      return ncclFloat16;
    case Dtype::bf16:
      return ncclBfloat16;
    case Dtype::fp32:
      return ncclFloat32;
    case Dtype::fp64:
      return ncclFloat64;
    default:
      return ncclUint8;
  }
}

/// ncclAvg multiplies each input by a rounded 1/n, and so has no exact result to check against.
bool divides_afterwards(const Collective& call, int ranks) {
  return reduces(call.op) && call.redop == Redop::avg &&
         !std::has_single_bit(static_cast<unsigned>(ranks));
}

ncclRedOp_t op_of(const Call& call) {
  switch (call.redop) {
    case Redop::prod:
      return ncclProd;
    case Redop::min:
      return ncclMin;
    case Redop::max:
      return ncclMax;
    default:
      return call.redop == Redop::sum || divides_afterwards(call, call.ranks) ? ncclSum : ncclAvg;
  }
}

}  // namespace

void NcclRoute::open(RouteSetup& setup) {
  comm::CudaDevice& device = comm::CudaDevice::open(setup);
  if (setup.options.register_buffers && !setup.ranks->agree(nccl_has_windows())) {
    throw std::invalid_argument(fmt::format(
        "registering buffers needs NCCL 2.27 or later, both to build and to run (this is {}); "
        "update NCCL, or do without",
        nccl_version_text()));
  }
  device.start_nccl(*setup.ranks);
}

NcclComm& NcclRoute::nccl() {
  if (nccl_ == nullptr) nccl_ = &comm::CudaDevice::of(*this).nccl()->of(ranks());
  return *nccl_;
}

Buffer NcclRoute::allocate(std::size_t bytes) {
  if (!options().register_buffers) return device().allocate(bytes);
  Buffer window = nccl().allocate_window(bytes);
  comm::CudaDevice::of(*this).clear(window.get(), bytes);
  return window;
}

Buffer NcclRoute::allocate_registered(std::size_t bytes) {
  Buffer memory = nccl().allocate_registered(bytes);
  comm::CudaDevice::of(*this).clear(memory.get(), bytes);
  return memory;
}

void NcclRoute::group(const std::function<void()>& runs) {
  const auto stop = [](bool* grouping) { *grouping = false; };
  const std::unique_ptr<bool, decltype(stop)> until_done(&(grouping_ = true), stop);
  runs();
  if (nccl_ != nullptr) nccl_->close_group();
}

void NcclRoute::prepare() {
  nccl();
  // A rank cannot receive into the bytes that it is sending. A barrier reduces one word.
  staging_.reserve(std::max(call.in_place && exchanges(call.op) ? call.size : 0, sizeof(float)));
}

void NcclRoute::start(Stream stream, bool /*split*/) {
  NcclRoute::prepare();
  const std::byte* in = call.in.data();
  const bool staged = call.in_place && exchanges(call.op);
  // A group queues its calls only when it closes, too late for work of ours around one of them.
  const bool grouped = grouping_ && !staged && !divides_afterwards(call, call.ranks);
  if (!grouped) nccl().close_group();
  // It must not stay empty, so where there may be no message, the first one opens it.
  if (grouped && call.op != CollOp::alltoallv && call.ranks > 1) nccl().open_group();
  if (staged) {
    device().copy(staging_.get(), in, call.in.size(), stream);
    in = staging_.get();
  }
  if (!call_directly(in, stream)) send_and_receive(in, stream);
  if (!grouped) nccl().close_group();
  if (divides_afterwards(call, call.ranks) && !call.out.empty())
    device().divide(call.out, call.dtype, call.ranks, stream);
}

bool NcclRoute::call_directly(const std::byte* in, Stream stream) {
  ncclComm_t comm = nccl().handle();
  std::byte* out = call.out.data();
  const std::size_t count = call.count;
  const ncclDataType_t type = nccl_type_of(call.dtype);
  const ncclRedOp_t op = op_of(call);
  const bool root = call.rank == call.root;
  const auto made = [&](ncclResult_t result, const char* name) {
    nccl().finish(result, name);
    // A rank may pass any address for a buffer that it lacks.
    GraphMemory& memory = comm::CudaDevice::of(*this).graph_memory();
    if (!call.in.empty()) memory.note(in, stream);
    if (!call.out.empty() || call.op == CollOp::barrier) memory.note(out, stream);
    return true;
  };
  switch (call.op) {
    case CollOp::allreduce:
      return made(ncclAllReduce(in, out, count, type, op, comm, stream), "ncclAllReduce");
    case CollOp::allgather:
      return made(ncclAllGather(in, out, count, type, comm, stream), "ncclAllGather");
    case CollOp::reduce_scatter:
      return made(ncclReduceScatter(in, out, count, type, op, comm, stream), "ncclReduceScatter");
    case CollOp::broadcast:
      return made(ncclBroadcast(root ? in : out, out, count, type, call.root, comm, stream),
                  "ncclBroadcast");
    case CollOp::reduce:
      return made(ncclReduce(in, root ? out : nullptr, count, type, op, call.root, comm, stream),
                  "ncclReduce");
    case CollOp::barrier:
      out = staging_.get();
      return made(ncclAllReduce(out, out, 1, ncclFloat32, ncclSum, comm, stream), "ncclAllReduce");
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
    case CollOp::alltoall:
      return usable_nccl_version() >= NCCL_VERSION(2, 28, 0) &&
             made(ncclAlltoAll(in, out, count, type, comm, stream), "ncclAlltoAll");
#endif
    default:
      return false;
  }
}

void NcclRoute::send_and_receive(const std::byte* in, Stream stream) {
  NcclComm& comm = nccl();
  std::byte* out = call.out.data();
  const std::size_t bytes = call.block;
  if (call.op == CollOp::sendrecv) {
    comm.send(in, bytes, call.next(), stream);
    return comm.receive(out, bytes, call.previous(), stream);
  }
  if (transposes(call.op)) {
    for (int peer = 0; peer < call.ranks; ++peer) {
      comm.send(in + call.sent(peer).offset, call.sent(peer).bytes, peer, stream);
      comm.receive(out + call.received(peer).offset, call.received(peer).bytes, peer, stream);
    }
    return;
  }
  const bool gather = call.op == CollOp::gather;
  const auto moves = [&](int rank) { return !call.in_place || rank != call.root; };
  for (int peer = 0; call.rank == call.root && peer < call.ranks; ++peer) {
    if (!moves(peer)) continue;
    gather ? comm.receive(out + peer * bytes, bytes, peer, stream)
           : comm.send(in + peer * bytes, bytes, peer, stream);
  }
  if (!moves(call.rank)) return;
  gather ? comm.send(in, bytes, call.root, stream) : comm.receive(out, bytes, call.root, stream);
}

Forecast NcclRoute::forecast(const Collective& collective, int size, bool in_place) const {
  if (divides_afterwards(collective, size))
    return {.note = "ncclAvg is inexact at this rank count, so NCCL's sum is divided locally"};
  if (!in_place || !exchanges(collective.op)) return {};
  return {private_need(whole_bytes(collective, size)),
          "NCCL cannot exchange in place, so the time includes a copy"};
}

std::unique_ptr<MoeSlot> NcclRoute::make_moe(const MoeRoom& room) {
  return make_sorted_moe(
      *this, room,
      [&comm = nccl()](std::initializer_list<RowTransfer> transfers, Stream stream,
                       MPI_Request* /*request*/) {
        comm.group([&] {
          for (const auto& [from, out, to, in, row] : transfers) {
            const std::size_t bytes = row.bytes();
            for (int peer = 0; std::cmp_less(peer, out.counts.size()); ++peer) {
              comm.send(from + out.offsets[peer] * bytes, out.counts[peer] * bytes, peer, stream);
              comm.receive(to + in.offsets[peer] * bytes, in.counts[peer] * bytes, peer, stream);
            }
          }
        });
      });
}

MemoryNeed NcclRoute::moe_need(const MoeRoom& room) const { return sorted_moe_need(*this, room); }

std::unique_ptr<CopyBatch> NcclRoute::make_copies(const CopyPlan& plan) {
  return make_nccl_copies(*this, plan);
}

RouteType nccl_route() {
  return {{.name = "nccl",
           .on_gpu = true,
           .baseline = true,
           .collectives = Support::queued,
           .copies = Support::queued,
           .registers_buffers = true,
           .launch_note =
               nccl_launches_from_threads()
                   ? "each call starts a thread in NCCL; unset NCCL_COMM_BLOCKING to avoid that"
                   : ""},
          [](RouteSetup setup) {
            NcclRoute::open(setup);
            return std::shared_ptr<Route>(std::make_shared<NcclRoute>(std::move(setup)));
          }};
}

std::map<std::string, std::string> gpu_library_versions() {
  return {{"nccl", nccl_version_text()}};
}

}  // namespace moebench
