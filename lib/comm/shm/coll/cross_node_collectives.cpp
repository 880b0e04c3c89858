#include "comm/shm/coll/cross_node_collectives.hpp"

#include <algorithm>

#include "base/blocks.hpp"
#include "base/cast.hpp"
#include "base/host_memory.hpp"
#include "base/units.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

std::size_t blocks_of(CollOp op, int ranks) { return gathers(op) || scatters(op) ? ranks : 1; }

}  // namespace

std::size_t CrossNodeCollectives::piece_bytes(const Collective& call, int ranks) const {
  return round_up(
      std::min(ceil_div(piece_bytes_, blocks_of(call.op, ranks)), call.count * size_of(call.dtype)),
      cache_line_bytes);
}

std::size_t CrossNodeCollectives::scratch_bytes(const Collective& call, int ranks) const {
  return exchanges(call.op) ? 0 : piece_bytes(call, ranks) * blocks_of(call.op, ranks);
}

CrossNodeCollectives::CrossNodeCollectives(const MpiRanks& comm, std::size_t piece_bytes)
    : comm_(comm), piece_bytes_(piece_bytes), local_(comm.neighbours()), messages_(comm.handle()) {
  for (int node = 0; node < comm.nodes(); ++node) {
    by_node_.insert(by_node_.end(), comm.members(node).begin(), comm.members(node).end());
    most_lanes_ = std::max(most_lanes_, comm.members(node).size());
  }
}

void CrossNodeCollectives::prepare(const Call& call) {
  if (exchanges(call.op)) return;
  scratch_.reserve(scratch_bytes(call, call.ranks));
  const std::size_t wanted =
      std::clamp<std::size_t>(ceil_div(call.block, cache_line_bytes), 1, most_lanes_);
  while (lanes_.size() < wanted) {
    const bool mine = local_[lanes_.size() % local_.size()] == comm_.rank();
    lanes_.push_back(comm_.split(mine ? 0 : -1, comm_.node()));
  }
}

void CrossNodeCollectives::run(const Call& call, const NodeCollectives& node, cpu::Stores stores) {
  prepare(call);
  node_ = &node;
  root_node_ = comm_.node_of()[call.root];
  stores_ = stores;
  if (exchanges(call.op)) return exchange_blocks(call);
  if (call.op == CollOp::barrier && lanes_[0]) lanes_[0]->barrier();
  const std::size_t step = piece_bytes(call, call.ranks);
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    const Extent slice = slice_of(call.block, lane, most_lanes_);
    for (std::size_t done = 0; lanes_[lane] && done < slice.bytes; done += step) {
      run_piece(call, lanes_[lane]->handle(),
                {slice.offset + done, std::min(step, slice.bytes - done)});
    }
  }
}

void CrossNodeCollectives::run_piece(const Call& call, MPI_Comm lane, Extent piece) {
  if (gathers(call.op)) return gather_piece(call, lane, piece);
  if (scatters(call.op)) return scatter_piece(call, lane, piece);
  if (reduces(call.op)) return reduce_piece(call, lane, piece);
  // A broadcast. MPI only reads the root's buffer.
  std::byte* data = comm_.node() == root_node_
                        ? const_cast<std::byte*>(input_of(call.root)) + piece.offset
                        : scratch_.get();
  check_mpi(MPI_Bcast(data, narrow<int>(piece.bytes), MPI_BYTE, root_node_, lane), "MPI_Bcast");
  aim_at_node(piece.offset);
  std::erase(outputs_, data);
  cpu::copy_to_all(outputs_, data, piece.bytes, stores_);
}

void CrossNodeCollectives::reduce_piece(const Call& call, MPI_Comm lane, Extent piece) {
  std::byte* sum = scratch_.get();
  const int count = narrow<int>(piece.bytes / size_of(call.dtype));
  const MpiReduction& how = reductions_.of(call.dtype, call.redop);
  reduce_locally(call, sum, piece.offset, piece.bytes);
  if (call.op == CollOp::allreduce) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, sum, count, how.type(), how.op(), lane), "MPI_Allreduce");
  } else {
    const bool root = comm_.node() == root_node_;
    check_mpi(MPI_Reduce(root ? MPI_IN_PLACE : sum, root ? sum : nullptr, count, how.type(),
                         how.op(), root_node_, lane),
              "MPI_Reduce");
  }
  aim_at_node(piece.offset);
  deliver(call, sum, piece.bytes);
}

void CrossNodeCollectives::gather_piece(const Call& call, MPI_Comm lane, Extent piece) {
  share_by_node(piece.bytes);
  std::byte* all = scratch_.get();
  std::byte* ours = all + offsets_[comm_.node()];
  for (std::size_t i = 0; i < local_.size(); ++i) {
    std::memcpy(ours + i * piece.bytes, input_of(local_[i]) + piece.offset, piece.bytes);
  }
  if (call.op == CollOp::allgather) {
    check_mpi(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, counts_.data(), offsets_.data(),
                             MPI_BYTE, lane),
              "MPI_Allgatherv");
  } else {
    check_mpi(
        MPI_Gatherv(comm_.node() == root_node_ ? MPI_IN_PLACE : ours, counts_[comm_.node()],
                    MPI_BYTE, all, counts_.data(), offsets_.data(), MPI_BYTE, root_node_, lane),
        "MPI_Gatherv");
  }
  for (std::size_t i = 0; i < by_node_.size(); ++i) {
    aim_at_node(by_node_[i] * call.block + piece.offset);
    deliver(call, all + i * piece.bytes, piece.bytes);
  }
}

void CrossNodeCollectives::scatter_piece(const Call& call, MPI_Comm lane, Extent piece) {
  std::byte* all = scratch_.get();
  const std::byte* ours = all;
  const bool root = comm_.node() == root_node_;
  for (std::size_t i = 0; i < by_node_.size(); ++i) {
    const std::size_t offset = by_node_[i] * call.block + piece.offset;
    if (reduces(call.op)) {
      reduce_locally(call, all + i * piece.bytes, offset, piece.bytes);
    } else if (root) {
      std::memcpy(all + i * piece.bytes, input_of(call.root) + offset, piece.bytes);
    }
  }
  if (reduces(call.op)) {
    const MpiReduction& how = reductions_.of(call.dtype, call.redop);
    share_by_node(piece.bytes / size_of(call.dtype));
    check_mpi(MPI_Reduce_scatter(MPI_IN_PLACE, all, counts_.data(), how.type(), how.op(), lane),
              "MPI_Reduce_scatter");
  } else {
    share_by_node(piece.bytes);
    check_mpi(
        MPI_Scatterv(all, counts_.data(), offsets_.data(), MPI_BYTE, root ? MPI_IN_PLACE : all,
                     counts_[comm_.node()], MPI_BYTE, root_node_, lane),
        "MPI_Scatterv");
    if (root) ours += offsets_[root_node_];
  }
  for (std::size_t i = 0; i < local_.size(); ++i) {
    outputs_.assign(1, output_of(local_[i]) + piece.offset);
    deliver(call, ours + i * piece.bytes, piece.bytes);
  }
}

void CrossNodeCollectives::exchange_blocks(const Call& call) {
  const std::byte* in = call.in_place ? input_of(call.rank) : call.in.data();
  for (int step = 1; step < (call.op == CollOp::sendrecv ? 2 : call.ranks); ++step) {
    const int from = (call.rank - step + call.ranks) % call.ranks;
    const int to = (call.rank + step) % call.ranks;
    const Extent block = call.received(from);
    if (!comm_.is_neighbour(from))
      messages_.receive(call.out.data() + block.offset, block.bytes, from);
    if (!comm_.is_neighbour(to)) messages_.send(in + call.sent(to).offset, call.sent(to).bytes, to);
  }
  node_->pull_blocks(call, stores_);
  messages_.wait_all();
}

void CrossNodeCollectives::reduce_locally(const Call& call, std::byte* to, std::size_t offset,
                                          std::size_t bytes) {
  inputs_.clear();
  for (const int rank : local_) inputs_.push_back(input_of(rank) + offset);
  cpu::reduce({&to, 1}, inputs_, bytes / size_of(call.dtype), {call.dtype, call.redop, 1},
              cpu::Stores::cached);
}

void CrossNodeCollectives::deliver(const Call& call, const std::byte* result, std::size_t bytes) {
  if (outputs_.empty()) return;
  if (!reduces(call.op) || call.redop != Redop::avg)
    return cpu::copy_to_all(outputs_, result, bytes, stores_);
  cpu::reduce(outputs_, {&result, 1}, bytes / size_of(call.dtype),
              {call.dtype, Redop::avg, call.ranks}, stores_);
}

void CrossNodeCollectives::share_by_node(std::size_t each) {
  counts_.clear();
  offsets_.clear();
  for (int node = 0, offset = 0; node < comm_.nodes(); ++node) {
    counts_.push_back(narrow<int>(each * comm_.members(node).size()));
    offsets_.push_back(offset);
    offset += counts_.back();
  }
}

void CrossNodeCollectives::aim_at_node(std::size_t offset) {
  outputs_.clear();
  for (const int rank : local_) {
    if (output_of(rank) != nullptr) outputs_.push_back(output_of(rank) + offset);
  }
}

}  // namespace moebench
