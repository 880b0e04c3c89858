#include "comm/cuda/ipc_collectives.hpp"

#include "comm/cuda/all_reduce_trial.hpp"

namespace moebench {

using comm::AllReduce;

IpcCollectives::IpcCollectives(comm::CudaDevice& device, const MpiRanks& node, PeerBuffers& buffers)
    : device_(device),
      node_(node),
      buffers_(buffers),
      signals_(device, node, cuda::Inboxes::bytes_each(node.size(), device.workers())),
      offsets_(node.size()) {
  for (int member = 0; member < node.size(); ++member) inboxes_.of.at(member) = signals_.of(member);
}

MemoryNeed IpcCollectives::need(int ranks, int blocks) {
  return PeerMemory::need(cuda::Inboxes::bytes_each(ranks, blocks));
}

void IpcCollectives::prepare(const Call& call) {
  if (call.op != CollOp::allreduce) return meet(call);
  if (plan_ == nullptr) plan_ = &comm::plan_all_reduce(device_, node_);
  kernel_ = plan_->choose(call.size, call.in_place,
                          cuda::switch_can_reduce(call.size, call.dtype, call.redop));
  if (kernel_ == AllReduce::flagged) return;
  meet(call);
  const auto usable = [](const std::byte* address) {
    return address != nullptr && reinterpret_cast<std::uintptr_t>(address) % 16 == 0;
  };
  if (kernel_ == AllReduce::in_switch && !(usable(multicast_input_) && usable(multicast_output_)))
    kernel_ = plan_->choose(call.size, call.in_place, false);
}

void IpcCollectives::meet(const Call& call) {
  // An all-to-all in place swaps its blocks, which a ring cannot do.
  const PeerBuffers::Notice own =
      buffers_.give_notice(call, call.in_place && call.op == CollOp::sendrecv, true);
  bool cramped = false;
  bool alike = true;
  for (int member = 0; const PeerBuffers::Notice& notice : node_.all_gather(own)) {
    inputs_.at(member) = buffers_.address(member, notice.input);
    outputs_.at(member) = buffers_.address(member, notice.output);
    ++member;
    cramped = cramped || notice.cramped;
    alike = alike && notice.input == own.input && notice.output == own.output;
  }
  if (cramped) {
    buffers_.grow();
    return meet(call);
  }
  multicast_input_ = alike ? buffers_.multicast_address(own.input) : nullptr;
  multicast_output_ = alike ? buffers_.multicast_address(own.output) : nullptr;
  const bool uneven = call.op == CollOp::alltoallv;
  for (int peer = 0; peer < call.ranks; ++peer)
    offsets_[peer] = call.received(uneven ? peer : call.rank).offset;
  if (uneven) offsets_ = node_.all_to_all(offsets_);
}

void IpcCollectives::run(const Call& call, Stream stream) {
  if (call.op == CollOp::barrier)
    return check_cuda(cuda::barrier(stream, signals_.team()), "the barrier kernel");
  prepare(call);
  if (call.op == CollOp::allreduce && kernel_ == AllReduce::flagged)
    return check_cuda(all_reduce(call, stream), "the flagged all-reduce kernel");
  if (std::byte* staged = buffers_.staged_input())
    device_.copy(staged, call.in.data(), call.in.size(), stream);
  check_cuda(launch(call, stream), "a collective kernel of ipc");
  if (const std::byte* staged = buffers_.staged_output())
    device_.copy(call.out.data(), staged, call.out.size(), stream);
}

cudaError_t IpcCollectives::launch(const Call& call, Stream stream) const {
  const cuda::Team& team = signals_.team();
  const int grid = cuda::blocks_for(call.size, device_.workers());
  switch (call.op) {
    case CollOp::allreduce:
      return all_reduce(call, stream);
    case CollOp::reduce:
      return cuda::team_reduce(stream, team, reduction(call).share(call.rank, call.ranks), grid);
    case CollOp::reduce_scatter:
      return cuda::team_reduce(stream, team, reduction(call), grid);
    case CollOp::broadcast:
      // Each rank fetches a share and spreads it, so that the root sends every byte once.
      return cuda::team_reduce(stream, team,
                               spread(call, call.root, 0).share(call.rank, call.ranks), grid);
    case CollOp::allgather:
      return cuda::team_reduce(stream, team, spread(call, call.rank, call.rank * call.block), grid);
    default:
      return cuda::team_copy(stream, team, transposes(call.op) ? transpose(call) : blocks(call),
                             grid);
  }
}

cudaError_t IpcCollectives::all_reduce(const Call& call, Stream stream) const {
  const cuda::Team& team = signals_.team();
  const auto between = [&](const std::byte* input, std::byte* output) {
    cuda::Reduction one{
        .bytes = call.size, .dtype = call.dtype, .op = call.redop, .divisor = call.ranks};
    one.sources.push_back(input);
    one.destinations.push_back(output);
    return one;
  };
  if (kernel_ == AllReduce::flagged)
    return cuda::flagged_all_reduce(stream, team, inboxes_,
                                    between(call.in.data(), call.out.data()));
  if (kernel_ == AllReduce::in_switch) {
    return cuda::switch_all_reduce(stream, team, between(multicast_input_, multicast_output_),
                                   device_.workers());
  }
  return cuda::all_reduce(stream, team, reduction(call),
                          kernel_ == AllReduce::one_shot ? cuda::Shots::one : cuda::Shots::two,
                          device_.workers());
}

cuda::Reduction IpcCollectives::reduction(const Call& call) const {
  cuda::Reduction whole{
      .bytes = call.block, .dtype = call.dtype, .op = call.redop, .divisor = call.ranks};
  const bool scatter = scatters(call.op);
  for (int rank = 0; rank < call.ranks; ++rank) {
    whole.sources.push_back(inputs_.at(rank) + (scatter ? call.rank * whole.bytes : 0));
    if (scatter ? rank == call.rank : call.has_output(rank))
      whole.destinations.push_back(outputs_.at(rank));
  }
  return whole;
}

cuda::Reduction IpcCollectives::spread(const Call& call, int source, std::size_t offset) const {
  cuda::Reduction copy{.bytes = call.block, .dtype = Dtype::uint8};
  copy.sources.push_back(inputs_.at(source));
  // Each rank starts with the next, so that no link is everyone's first.
  for (int step = 1; step <= call.ranks; ++step) {
    std::byte* to = outputs_.at((call.rank + step) % call.ranks) + offset;
    if (to != inputs_.at(source)) copy.destinations.push_back(to);
  }
  if (copy.destinations.count == 0) copy.bytes = 0;
  return copy;
}

/// In a gather, scatter or sendrecv each rank moves its own block.
cuda::Copies IpcCollectives::blocks(const Call& call) const {
  const std::size_t own = call.rank * call.block;
  cuda::Copy copy{outputs_.at(call.rank), inputs_.at(call.rank), call.block};
  if (call.op == CollOp::gather) copy.to = outputs_.at(call.root) + own;
  if (call.op == CollOp::scatter) copy.from = inputs_.at(call.root) + own;
  if (call.op == CollOp::sendrecv) copy.to = outputs_.at(call.next());
  cuda::Copies copies;
  if (copy.to != copy.from) copies.list.push_back(copy);
  return copies;
}

cuda::Copies IpcCollectives::transpose(const Call& call) const {
  cuda::Copies copies{.swap = call.in_place};
  for (int step = 1; step < call.ranks + (call.in_place ? 0 : 1); ++step) {
    const int peer = (call.rank + step) % call.ranks;
    const Extent block = call.sent(peer);
    Extent part{0, block.bytes};
    if (call.in_place) {
      const std::size_t half = block.bytes / 32 * 16;
      part = call.rank < peer ? Extent{0, half} : Extent{half, block.bytes - half};
    }
    if (part.bytes == 0) continue;
    copies.list.push_back({outputs_.at(peer) + offsets_.at(peer) + part.offset,
                           inputs_.at(call.rank) + block.offset + part.offset, part.bytes});
  }
  return copies;
}

}  // namespace moebench
