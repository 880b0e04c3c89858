#include "transport/mpi_collective.hpp"

#include <algorithm>

#include "kernels/cpu/reduce.hpp"
#include "transport/mpi_reduction.hpp"

namespace moebench {
namespace {

class MpiCollective final : public CollectiveRunner {
 public:
  MpiCollective(MpiRanks& comm, const Collective& call, std::size_t slots, std::size_t limit,
                MpiMemory kind)
      : comm_(comm.handle()),
        rank_(comm.rank()),
        call_(call),
        limit_(limit),
        slot_bytes_(call.slot_bytes()),
        input_(call.input(rank_)),
        output_(call.output(rank_)),
        kind_(std::move(kind)),
        memory_(kind_.allocate(slots * slot_bytes_)),
        block_(call.op == CollOp::alltoall ? call.size_bytes / call.ranks : call.block_bytes(),
               limit),
        reduction_(call.dtype, call.redop),
        element_bytes_(size_of(call.dtype)),
        whole_(call.size_bytes / (reduces(call.op) ? element_bytes_ : 1) <= limit) {
    // MPI leaves an in-place block at the front of the buffer.
    if (call.op == CollOp::reduce_scatter && call.in_place && whole_) output_.offset = 0;
    for (int peer = 0; call.op == CollOp::alltoallv && whole_ && peer < call.ranks; ++peer) {
      counts_.push_back(static_cast<int>(call.block(rank_, peer).bytes));
      offsets_.push_back(static_cast<int>(call.block(rank_, peer).offset));
    }
  }

  std::span<std::byte> input(std::size_t slot) const override { return view(slot, input_); }
  std::span<std::byte> output(std::size_t slot) const override { return view(slot, output_); }

  void run(std::size_t slot, Queue& queue) override {
    queue.submit([this, slot] {
      std::byte* out = output(slot).data();
      const int code =
          reduces(call_.op) ? reduce(input(slot).data(), out) : move(input(slot).data(), out);
      if (code != MPI_SUCCESS)
        check_mpi(code, ("MPI's " + name_in(coll_op_names, call_.op)).c_str());
    });
  }

 private:
  std::span<std::byte> view(std::size_t slot, Extent extent) const {
    return {memory_.get() + slot * slot_bytes_ + extent.offset, extent.bytes};
  }

  int reduce(std::byte* in, std::byte* out) {
    const std::size_t count = call_.block_bytes() / element_bytes_;
    int code = MPI_SUCCESS;
    if (call_.op != CollOp::reduce_scatter) {
      code = reduce_in_pieces(in, out, count, call_.op == CollOp::reduce ? call_.root : -1);
    } else if (whole_) {
      code =
          MPI_Reduce_scatter_block(call_.in_place ? MPI_IN_PLACE : in, out, static_cast<int>(count),
                                   reduction_.type(), reduction_.op(), comm_);
    } else {
      for (int root = 0; root < call_.ranks && code == MPI_SUCCESS; ++root) {
        code = reduce_in_pieces(in + root * call_.block_bytes(), out, count, root);
      }
    }
    if (call_.redop == Redop::avg && output_.bytes > 0)
      kind_.divide(out, count, call_.dtype, call_.ranks);
    return code;
  }

  /// To `root`, or to all if that is negative.
  int reduce_in_pieces(std::byte* in, std::byte* out, std::size_t count, int root) {
    const bool receives = root < 0 || root == rank_;
    int code = MPI_SUCCESS;
    for (std::size_t first = 0; first < count && code == MPI_SUCCESS; first += limit_) {
      const auto piece = static_cast<int>(std::min(limit_, count - first));
      const void* from = call_.in_place && receives ? MPI_IN_PLACE : in + first * element_bytes_;
      void* to = receives ? out + first * element_bytes_ : nullptr;
      code = root < 0
                 ? MPI_Allreduce(from, to, piece, reduction_.type(), reduction_.op(), comm_)
                 : MPI_Reduce(from, to, piece, reduction_.type(), reduction_.op(), root, comm_);
    }
    return code;
  }

  int move(std::byte* in, std::byte* out) {
    const int count = block_.plain_count();
    MPI_Datatype type = block_.plain_type();
    const bool root = rank_ == call_.root;
    const void* from = call_.in_place ? MPI_IN_PLACE : in;
    switch (call_.op) {
      case CollOp::allgather:
        return MPI_Allgather(from, count, type, out, count, type, comm_);
      case CollOp::alltoall:
        return MPI_Alltoall(from, count, type, out, count, type, comm_);
      case CollOp::alltoallv:
        if (!whole_) return exchange_large_blocks(in, out);
        return MPI_Alltoallv(from, counts_.data(), offsets_.data(), MPI_BYTE, out, counts_.data(),
                             offsets_.data(), MPI_BYTE, comm_);
      case CollOp::broadcast: {
        const int code = MPI_Bcast(root ? in : out, count, type, call_.root, comm_);
        if (root && !call_.in_place) kind_.copy(out, in, call_.size_bytes);
        return code;
      }
      case CollOp::gather:
        return MPI_Gather(root ? from : in, count, type, out, count, type, call_.root, comm_);
      case CollOp::scatter:
        return MPI_Scatter(in, count, type, root && call_.in_place ? MPI_IN_PLACE : out, count,
                           type, call_.root, comm_);
      case CollOp::sendrecv:
        return send_and_receive(in, out, block_, (rank_ + 1) % call_.ranks,
                                (rank_ + call_.ranks - 1) % call_.ranks);
      default:
        return MPI_Barrier(comm_);
    }
  }

  int send_and_receive(std::byte* in, std::byte* out, const BytesType& bytes, int to, int from) {
    const int count = bytes.plain_count();
    MPI_Datatype type = bytes.plain_type();
    if (in == out)
      return MPI_Sendrecv_replace(out, count, type, to, 0, from, 0, comm_, MPI_STATUS_IGNORE);
    return MPI_Sendrecv(in, count, type, to, 0, out, count, type, from, 0, comm_,
                        MPI_STATUS_IGNORE);
  }

  /// MPI-3's offsets are ints, so a larger buffer needs the pairwise exchange spelt out.
  int exchange_large_blocks(std::byte* in, std::byte* out) {
    int code = MPI_SUCCESS;
    for (int round = 0; round < call_.ranks; ++round) {
      const int peer = (round - rank_ + call_.ranks) % call_.ranks;
      const Extent block = call_.block(rank_, peer);
      const std::size_t end = block.offset + block.bytes;
      for (std::size_t at = block.offset; at < end && code == MPI_SUCCESS; at += limit_) {
        code =
            send_and_receive(in + at, out + at, BytesType(std::min(limit_, end - at)), peer, peer);
      }
    }
    return code;
  }

  MPI_Comm comm_;
  int rank_;
  Collective call_;
  std::size_t limit_;
  std::size_t slot_bytes_;
  Extent input_;
  Extent output_;
  MpiMemory kind_;
  Buffer memory_;
  BytesType block_;
  MpiReduction reduction_;
  std::size_t element_bytes_;
  /// Whether the whole buffer's count fits in one call.
  bool whole_;
  std::vector<int> counts_;
  std::vector<int> offsets_;
};

}  // namespace

MpiMemory host_mpi_memory() {
  return {
      allocate_host,
      [](std::byte* to, const std::byte* from, std::size_t bytes) { std::memcpy(to, from, bytes); },
      [](std::byte* sums, std::size_t count, Dtype dtype, int divisor) {
        const std::byte* from = sums;
        cpu::reduce({&sums, 1}, {&from, 1}, count, {dtype, Redop::avg, divisor},
                    cpu::Stores::cached);
      }};
}

std::unique_ptr<CollectiveRunner> make_mpi_collective(MpiRanks& comm, const Collective& collective,
                                                      std::size_t slots, std::size_t count_limit,
                                                      MpiMemory memory) {
  return std::make_unique<MpiCollective>(comm, collective, slots, count_limit, std::move(memory));
}

MemoryNeed mpi_collective_need(const Collective& collective, std::size_t slots) {
  // The library allocates about a buffer of its own to reduce or to work in place.
  const bool scratch = reduces(collective.op) || collective.in_place;
  return {.private_bytes = static_cast<double>(slots * collective.slot_bytes() +
                                               (scratch ? collective.size_bytes : 0))};
}

}  // namespace moebench
