#include "comm/mpi/collectives.hpp"

#include <array>

#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

bool mpi_lacks(Dtype dtype) { return dtype == Dtype::fp16 || dtype == Dtype::bf16; }

MPI_Datatype type_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::int8:
      return MPI_INT8_T;
    case Dtype::uint8:
      return MPI_UINT8_T;
    case Dtype::int32:
      return MPI_INT32_T;
    case Dtype::int64:
      return MPI_INT64_T;
    case Dtype::fp32:
      return MPI_FLOAT;
    case Dtype::fp64:
      return MPI_DOUBLE;
    default:
      return MPI_UINT16_T;
  }
}

template <Dtype Type, Redop Op>
void user_reduce(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
  auto* result = static_cast<std::byte*>(inout);
  const std::array<const std::byte*, 2> sources{static_cast<const std::byte*>(in), result};
  cpu::reduce({&result, 1}, sources, *count, {Type, Op}, cpu::Stores::cached);
}

template <Dtype Type>
MPI_User_function* user_function(Redop op) {
  if (op == Redop::prod) return user_reduce<Type, Redop::prod>;
  if (op == Redop::min) return user_reduce<Type, Redop::min>;
  return op == Redop::max ? user_reduce<Type, Redop::max> : user_reduce<Type, Redop::sum>;
}

MPI_Op built_in(Redop op) {
  if (op == Redop::prod) return MPI_PROD;
  if (op == Redop::min) return MPI_MIN;
  return op == Redop::max ? MPI_MAX : MPI_SUM;
}

}  // namespace

MpiReduction::MpiReduction(Dtype dtype, Redop op)
    : type_(type_of(dtype)), op_(built_in(op)), user_defined_(mpi_lacks(dtype)) {
  if (!user_defined_) return;
  MPI_User_function* function =
      dtype == Dtype::fp16 ? user_function<Dtype::fp16>(op) : user_function<Dtype::bf16>(op);
  check_mpi(MPI_Op_create(function, 1, &op_), "MPI_Op_create");
}

MpiReduction::~MpiReduction() {
  if (user_defined_ && mpi_is_running()) MPI_Op_free(&op_);
}

std::string MpiReduction::label(Dtype dtype, Redop op) {
  if (op == Redop::avg)
    return "user-defined reduction: MPI has no avg, so its sum is divided locally";
  return mpi_lacks(dtype) ? "user-defined reduction: MPI has no " + name_of(dtype) : "";
}

MpiCollectives::MpiCollectives(MPI_Comm comm, comm::Device& device, bool on_gpu,
                               std::size_t count_limit)
    : comm_(comm),
      device_(device),
      on_gpu_(on_gpu),
      limit_(count_limit),
      requests_(comm, count_limit),
      scratch_(device) {}

template <class Blocking, class Starting, class... Values>
void MpiCollectives::issue(const Call& call, Blocking blocking, Starting starting,
                           Values... values) {
  const int code =
      split_ ? starting(values..., comm_, requests_.add_request()) : blocking(values..., comm_);
  if (code != MPI_SUCCESS) check_mpi(code, ("MPI's " + name_in(coll_op_names, call.op)).c_str());
}

void MpiCollectives::start(const Call& call, Stream stream, bool split) {
  // MPI knows no streams, and its non-blocking collectives seldom take GPU memory.
  if (on_gpu_) device_.wait(stream);
  split_ = split && !on_gpu_;
  result_ = call.out.data();
  reduces(call.op) ? reduce(call) : move(call, stream);
}

void MpiCollectives::finish(const Call& call, Stream stream) {
  requests_.wait_all();
  if (result_ != call.out.data()) device_.copy(call.out.data(), result_, call.out.size(), stream);
  if (reduces(call.op) && call.redop == Redop::avg && !call.out.empty())
    device_.divide(call.out, call.dtype, call.ranks, stream);
}

void MpiCollectives::reduce(const Call& call) {
  if (call.op != CollOp::reduce_scatter) {
    return reduce_in_pieces(call, call.in.data(), call.out.data(),
                            call.op == CollOp::reduce ? call.root : -1);
  }
  // Only in place is the input written, and then the caller has given it as the output too.
  auto* whole = const_cast<std::byte*>(call.in.data());
  std::byte* out = call.out.data();
  if (call.count * call.ranks > limit_) {
    if (call.in_place) result_ = out = whole + call.rank * call.block;
    for (int root = 0; root < call.ranks; ++root)
      reduce_in_pieces(call, whole + root * call.block, out, root);
    return;
  }
  // MPI leaves an in-place block at the front. For GPU memory Open MPI would stage only that block
  // on the host, and then read the whole input from there.
  if (call.in_place) result_ = out = on_gpu_ ? scratch_.reserve(call.block) : whole;
  const MpiReduction& how = reductions_.of(call.dtype, call.redop);
  issue(call, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
        out == whole ? MPI_IN_PLACE : whole, out, static_cast<int>(call.count), how.type(),
        how.op());
}

void MpiCollectives::reduce_in_pieces(const Call& call, const std::byte* in, std::byte* out,
                                      int root) {
  const MpiReduction& how = reductions_.of(call.dtype, call.redop);
  const bool receives = root < 0 || root == call.rank;
  for (std::size_t first = 0; first < call.count; first += limit_) {
    const auto count = static_cast<int>(std::min(limit_, call.count - first));
    const std::size_t at = first * size_of(call.dtype);
    const void* from = in == out && receives ? MPI_IN_PLACE : in + at;
    void* to = receives ? out + at : nullptr;
    root < 0 ? issue(call, MPI_Allreduce, MPI_Iallreduce, from, to, count, how.type(), how.op())
             : issue(call, MPI_Reduce, MPI_Ireduce, from, to, count, how.type(), how.op(), root);
  }
}

void MpiCollectives::move(const Call& call, Stream stream) {
  if (call.op == CollOp::alltoallv)
    return call.size > limit_ ? exchange_by_messages(call, stream) : exchange_uneven(call);
  // MPI lets a type be freed while a call still uses it.
  std::optional<BytesType> large;
  if (call.block > limit_) large.emplace(call.block, limit_);
  const int count = large ? 1 : static_cast<int>(call.block);
  MPI_Datatype type = large ? large->handle() : MPI_BYTE;
  const bool root = call.rank == call.root;
  const void* in = call.in.data();
  void* out = call.out.data();
  const void* from = call.in_place ? MPI_IN_PLACE : in;
  switch (call.op) {
    case CollOp::allgather:
      return issue(call, MPI_Allgather, MPI_Iallgather, from, count, type, out, count, type);
    case CollOp::alltoall:
      return issue(call, MPI_Alltoall, MPI_Ialltoall, from, count, type, out, count, type);
    case CollOp::broadcast:
      // MPI only reads the root's buffer.
      if (root) result_ = call.in.data();
      return issue(call, MPI_Bcast, MPI_Ibcast, root ? const_cast<void*>(in) : out, count, type,
                   call.root);
    case CollOp::gather:
      return issue(call, MPI_Gather, MPI_Igather, root ? from : in, count, type, out, count, type,
                   call.root);
    case CollOp::scatter:
      return issue(call, MPI_Scatter, MPI_Iscatter, in, count, type,
                   root && call.in_place ? MPI_IN_PLACE : out, count, type, call.root);
    case CollOp::sendrecv:
      if (split_) return exchange_by_messages(call, stream);
      return check_mpi(call.in_place
                           ? MPI_Sendrecv_replace(out, count, type, call.next(), 0, call.previous(),
                                                  0, comm_, MPI_STATUS_IGNORE)
                           : MPI_Sendrecv(in, count, type, call.next(), 0, out, count, type,
                                          call.previous(), 0, comm_, MPI_STATUS_IGNORE),
                       "MPI's sendrecv");
    default:
      return issue(call, MPI_Barrier, MPI_Ibarrier);
  }
}

void MpiCollectives::exchange_uneven(const Call& call) {
  auto& [sent, sent_at, received, received_at] = blocks_;
  for (std::vector<int>& list : blocks_) list.resize(call.ranks);
  for (int peer = 0; peer < call.ranks; ++peer) {
    sent[peer] = static_cast<int>(call.sent(peer).bytes);
    sent_at[peer] = static_cast<int>(call.sent(peer).offset);
    received[peer] = static_cast<int>(call.received(peer).bytes);
    received_at[peer] = static_cast<int>(call.received(peer).offset);
  }
  const void* in = call.in.data();
  issue(call, MPI_Alltoallv, MPI_Ialltoallv, call.in_place ? MPI_IN_PLACE : in, sent.data(),
        sent_at.data(), MPI_BYTE, call.out.data(), received.data(), received_at.data(), MPI_BYTE);
}

/// MPI-3 has no non-blocking sendrecv, and its offsets are ints.
void MpiCollectives::exchange_by_messages(const Call& call, Stream stream) {
  const std::byte* in = call.in.data();
  if (call.in_place) {
    device_.copy(scratch_.reserve(call.in.size()), in, call.in.size(), stream);
    device_.wait(stream);
    in = scratch_.get();
  }
  for (int step = 1; step <= (call.op == CollOp::sendrecv ? 1 : call.ranks); ++step) {
    const int to = (call.rank + step) % call.ranks;
    const int from = (call.rank - step + call.ranks) % call.ranks;
    const Extent block = call.received(from);
    requests_.receive(call.out.data() + block.offset, block.bytes, from);
    requests_.send(in + call.sent(to).offset, call.sent(to).bytes, to);
  }
}

}  // namespace moebench
