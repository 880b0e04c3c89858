#include "gpu/collectives.hpp"
#include "gpu/peer_memory.hpp"
#include "kernels/cuda/collectives.hpp"

namespace moebench {
namespace {

class IpcCollective final : public CollectiveRunner {
 public:
  IpcCollective(CudaDevice& device, const MpiRanks& comm, const Collective& call, std::size_t slots,
                int blocks)
      : call_(call),
        rank_(comm.rank()),
        blocks_(cuda::blocks_for(call.size_bytes, blocks)),
        staging_(slots * call.slot_bytes()),
        memory_(device, comm, collective_bytes(call, slots)) {}

  std::span<std::byte> input(std::size_t slot) const override {
    return {input_of(rank_, slot), call_.input(rank_).bytes};
  }
  std::span<std::byte> output(std::size_t slot) const override {
    return {output_of(rank_, slot), call_.output(rank_).bytes};
  }

  void run(std::size_t slot, Queue& queue) override {
    check_cuda(launch(CudaQueue::of(queue).stream(), slot), "a collective kernel of ipc");
  }

 private:
  std::byte* input_of(int rank, std::size_t slot) const {
    return memory_.of(rank) + slot * call_.slot_bytes() + call_.input(rank).offset;
  }
  std::byte* output_of(int rank, std::size_t slot) const {
    return memory_.of(rank) + slot * call_.slot_bytes() + call_.output(rank).offset;
  }

  cudaError_t launch(cudaStream_t stream, std::size_t slot) const {
    const cuda::Team& team = memory_.team();
    switch (call_.op) {
      case CollOp::barrier:
        return cuda::barrier(stream, team);
      case CollOp::allreduce:
        return cuda::all_reduce(stream, team, reduction(slot),
                                cuda::shots_for(call_.size_bytes, call_.ranks, call_.in_place),
                                blocks_);
      case CollOp::reduce:
        return cuda::team_reduce(stream, team, reduction(slot).share(rank_, call_.ranks), blocks_);
      case CollOp::reduce_scatter:
        return cuda::team_reduce(stream, team, reduction(slot), blocks_);
      case CollOp::broadcast:
        // Each rank fetches a share and spreads it, so that the root sends every byte once.
        return cuda::team_reduce(stream, team,
                                 spread(call_.root, 0, slot).share(rank_, call_.ranks), blocks_);
      case CollOp::allgather:
        return cuda::team_reduce(stream, team, spread(rank_, rank_ * call_.block_bytes(), slot),
                                 blocks_);
      case CollOp::sendrecv:
        return pass_on(stream, slot);
      default:
        return cuda::team_copy(stream, team, transposes(call_.op) ? transpose(slot) : rooted(slot),
                               blocks_);
    }
  }

  cuda::Reduction reduction(std::size_t slot) const {
    cuda::Reduction whole{.bytes = call_.block_bytes(),
                          .dtype = call_.dtype,
                          .op = call_.redop,
                          .divisor = call_.ranks};
    const bool scatter = scatters(call_.op);
    for (int rank = 0; rank < call_.ranks; ++rank) {
      whole.sources.push_back(input_of(rank, slot) + (scatter ? rank_ * whole.bytes : 0));
      if (scatter ? rank == rank_ : call_.output(rank).bytes > 0)
        whole.destinations.push_back(output_of(rank, slot));
    }
    return whole;
  }

  /// The input of `source` goes to `offset` in every output.
  cuda::Reduction spread(int source, std::size_t offset, std::size_t slot) const {
    cuda::Reduction copy{.bytes = call_.block_bytes(), .dtype = Dtype::uint8};
    copy.sources.push_back(input_of(source, slot));
    // Each rank starts with the next, so that no link is everyone's first.
    for (int step = 1; step <= call_.ranks; ++step) {
      const int rank = (rank_ + step) % call_.ranks;
      if (rank != source || !call_.in_place)
        copy.destinations.push_back(output_of(rank, slot) + offset);
    }
    if (copy.destinations.count == 0) copy.bytes = 0;
    return copy;
  }

  /// In a gather or scatter each rank moves its own block.
  cuda::Copies rooted(std::size_t slot) const {
    const std::size_t bytes = call_.block_bytes();
    cuda::Copies copies;
    if (call_.in_place && rank_ == call_.root) return copies;
    copies.list.push_back(
        call_.op == CollOp::gather
            ? cuda::Copy{output_of(call_.root, slot) + rank_ * bytes, input_of(rank_, slot), bytes}
            : cuda::Copy{output_of(rank_, slot), input_of(call_.root, slot) + rank_ * bytes,
                         bytes});
    return copies;
  }

  cuda::Copies transpose(std::size_t slot) const {
    cuda::Copies copies{.swap = call_.in_place};
    for (int step = 1; step < call_.ranks + (call_.in_place ? 0 : 1); ++step) {
      const int peer = (rank_ + step) % call_.ranks;
      const Extent block = call_.block(rank_, peer);
      Extent part{0, block.bytes};
      if (call_.in_place) {
        const std::size_t half = block.bytes / 32 * 16;
        part = rank_ < peer ? Extent{0, half} : Extent{half, block.bytes - half};
      }
      copies.list.push_back({output_of(peer, slot) + call_.block(peer, rank_).offset + part.offset,
                             input_of(rank_, slot) + block.offset + part.offset, part.bytes});
    }
    return copies;
  }

  cudaError_t pass_on(cudaStream_t stream, std::size_t slot) const {
    const int next = (rank_ + 1) % call_.ranks;
    cuda::Copies out;
    out.list.push_back({call_.in_place ? memory_.of(next) + staging_ : output_of(next, slot),
                        input_of(rank_, slot), call_.size_bytes});
    const cudaError_t sent = cuda::team_copy(stream, memory_.team(), out, blocks_);
    if (sent != cudaSuccess || !call_.in_place) return sent;
    cuda::Copies home;
    home.list.push_back({output_of(rank_, slot), memory_.mine() + staging_, call_.size_bytes});
    return cuda::copy(stream, home, blocks_);
  }

  Collective call_;
  int rank_;
  int blocks_;
  std::size_t staging_;
  PeerMemory memory_;
};

}  // namespace

std::unique_ptr<CollectiveRunner> make_ipc_collective(CudaDevice& device, const MpiRanks& comm,
                                                      const Collective& call, std::size_t slots,
                                                      int blocks) {
  return std::make_unique<IpcCollective>(device, comm, call, slots, blocks);
}

}  // namespace moebench
