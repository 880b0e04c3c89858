#include "transport/cross_node_collectives.hpp"

#include <algorithm>

#include "base/cast.hpp"
#include "base/units.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

bool uses_lanes(CollOp op) { return !transposes(op) && op != CollOp::sendrecv; }

std::size_t blocks_of(const Collective& call) {
  return gathers(call.op) || scatters(call.op) ? call.ranks : 1;
}

/// Large enough for the network's full rate, and small enough to stay in cache.
std::size_t piece_bytes(const Collective& call) {
  const std::size_t most = round_up(4 * mib / blocks_of(call) + 1, cache_line_bytes);
  return std::min(most, round_up(call.block_bytes(), cache_line_bytes));
}

}  // namespace

std::size_t CrossNodeCollectives::scratch_bytes(const Collective& call) {
  return uses_lanes(call.op) ? piece_bytes(call) * blocks_of(call) : 0;
}

CrossNodeCollectives::CrossNodeCollectives(const MpiRanks& comm, SharedWindow& window,
                                           const Collective& call)
    : comm_(comm),
      window_(window),
      call_(call),
      reduction_(call.dtype, call.redop),
      local_(comm.members(comm.node())),
      root_node_(comm.node_of()[call.root]),
      scratch_(allocate_host(scratch_bytes(call))),
      messages_(comm.handle()) {
  std::size_t lanes = 0;
  for (int node = 0; node < comm.nodes(); ++node) {
    by_node_.insert(by_node_.end(), comm.members(node).begin(), comm.members(node).end());
    lanes = std::max(lanes, comm.members(node).size());
  }
  for (std::size_t lane = 0; uses_lanes(call.op) && lane < lanes; ++lane) {
    const Extent slice = slice_of(call.block_bytes(), lane, lanes);
    if (lane > 0 && slice.bytes == 0) break;
    const bool mine = local_[lane % local_.size()] == comm.rank();
    auto part = comm.split(mine ? 0 : -1, comm.node());
    if (mine) lanes_.push_back({slice, std::move(part)});
  }
}

void CrossNodeCollectives::run(SlotAddress at, cpu::Stores stores) {
  at_ = at;
  stores_ = stores;
  if (needs_staging(call_)) {
    std::memcpy(window_.mine() + at.staging, window_.mine() + at.slot, call_.size_bytes);
  }
  window_.mailboxes().barrier();
  if (!uses_lanes(call_.op)) exchange_blocks();
  const std::size_t step = piece_bytes(call_);
  for (const Lane& lane : lanes_) {
    if (call_.op == CollOp::barrier) lane.comm->barrier();
    for (std::size_t done = 0; done < lane.slice.bytes; done += step) {
      run_piece(lane.comm->handle(),
                {lane.slice.offset + done, std::min(step, lane.slice.bytes - done)});
    }
  }
  cpu::finish_streaming();
  window_.mailboxes().barrier();
}

void CrossNodeCollectives::run_piece(MPI_Comm lane, Extent piece) {
  if (gathers(call_.op)) return gather_piece(lane, piece);
  if (scatters(call_.op)) return scatter_piece(lane, piece);
  if (reduces(call_.op)) return reduce_piece(lane, piece);
  // A broadcast. MPI only reads the root's buffer.
  std::byte* data =
      comm_.node() == root_node_ ? input_of(call_.root) + piece.offset : scratch_.get();
  check_mpi(MPI_Bcast(data, narrow<int>(piece.bytes), MPI_BYTE, root_node_, lane), "MPI_Bcast");
  aim_at_node(piece.offset);
  std::erase(outputs_, data);
  cpu::copy_to_all(outputs_, data, piece.bytes, stores_);
}

void CrossNodeCollectives::reduce_piece(MPI_Comm lane, Extent piece) {
  std::byte* sum = scratch_.get();
  const int count = narrow<int>(piece.bytes / size_of(call_.dtype));
  reduce_locally(sum, piece.offset, piece.bytes);
  if (call_.op == CollOp::allreduce) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, sum, count, reduction_.type(), reduction_.op(), lane),
              "MPI_Allreduce");
  } else {
    const bool root = comm_.node() == root_node_;
    check_mpi(MPI_Reduce(root ? MPI_IN_PLACE : sum, root ? sum : nullptr, count, reduction_.type(),
                         reduction_.op(), root_node_, lane),
              "MPI_Reduce");
  }
  aim_at_node(piece.offset);
  deliver(sum, piece.bytes);
}

void CrossNodeCollectives::gather_piece(MPI_Comm lane, Extent piece) {
  share_by_node(piece.bytes);
  std::byte* all = scratch_.get();
  std::byte* ours = all + offsets_[comm_.node()];
  for (std::size_t i = 0; i < local_.size(); ++i) {
    std::memcpy(ours + i * piece.bytes, input_of(local_[i]) + piece.offset, piece.bytes);
  }
  if (call_.op == CollOp::allgather) {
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
    aim_at_node(by_node_[i] * call_.block_bytes() + piece.offset);
    deliver(all + i * piece.bytes, piece.bytes);
  }
}

void CrossNodeCollectives::scatter_piece(MPI_Comm lane, Extent piece) {
  std::byte* all = scratch_.get();
  const std::byte* ours = all;
  const bool root = comm_.node() == root_node_;
  for (std::size_t i = 0; i < by_node_.size(); ++i) {
    const std::size_t offset = by_node_[i] * call_.block_bytes() + piece.offset;
    if (reduces(call_.op)) {
      reduce_locally(all + i * piece.bytes, offset, piece.bytes);
    } else if (root) {
      std::memcpy(all + i * piece.bytes, input_of(call_.root) + offset, piece.bytes);
    }
  }
  if (reduces(call_.op)) {
    share_by_node(piece.bytes / size_of(call_.dtype));
    check_mpi(MPI_Reduce_scatter(MPI_IN_PLACE, all, counts_.data(), reduction_.type(),
                                 reduction_.op(), lane),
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
    deliver(ours + i * piece.bytes, piece.bytes);
  }
}

void CrossNodeCollectives::exchange_blocks() {
  const int rank = comm_.rank();
  const int size = comm_.size();
  const bool ring = call_.op == CollOp::sendrecv;
  const auto block = [&](int of, int peer) {
    return ring ? Extent{0, call_.size_bytes} : call_.block(of, peer);
  };
  const auto near = [&](int peer) { return comm_.node_of()[peer] == comm_.node(); };
  for (int step = 1; step < (ring ? 2 : size); ++step) {
    const int from = (rank - step + size) % size;
    const int to = (rank + step) % size;
    const Extent in = block(rank, from);
    const Extent out = block(rank, to);
    if (!near(from)) messages_.receive(output_of(rank) + in.offset, in.bytes, from);
    if (!near(to)) messages_.send(input_of(rank) + out.offset, out.bytes, to);
  }
  for (const int peer : local_) {
    if (ring && (peer + 1) % size != rank) continue;
    const Extent in = block(rank, peer);
    cpu::copy(output_of(rank) + in.offset, input_of(peer) + block(peer, rank).offset, in.bytes,
              stores_);
  }
  messages_.wait_all();
}

std::byte* CrossNodeCollectives::input_of(int rank) const {
  std::byte* segment = window_.segments()[comm_.local_rank(rank)];
  return segment + (needs_staging(call_) ? at_.staging : at_.slot + call_.input(rank).offset);
}

std::byte* CrossNodeCollectives::output_of(int rank) const {
  return window_.segments()[comm_.local_rank(rank)] + at_.slot + call_.output(rank).offset;
}

void CrossNodeCollectives::reduce_locally(std::byte* to, std::size_t offset, std::size_t bytes) {
  inputs_.clear();
  for (const int rank : local_) inputs_.push_back(input_of(rank) + offset);
  cpu::reduce({&to, 1}, inputs_, bytes / size_of(call_.dtype), {call_.dtype, call_.redop, 1},
              cpu::Stores::cached);
}

void CrossNodeCollectives::deliver(const std::byte* result, std::size_t bytes) {
  if (outputs_.empty()) return;
  if (!reduces(call_.op) || call_.redop != Redop::avg)
    return cpu::copy_to_all(outputs_, result, bytes, stores_);
  cpu::reduce(outputs_, {&result, 1}, bytes / size_of(call_.dtype),
              {call_.dtype, Redop::avg, call_.ranks}, stores_);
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
    if (call_.output(rank).bytes > 0) outputs_.push_back(output_of(rank) + offset);
  }
}

}  // namespace moebench
