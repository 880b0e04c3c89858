#include "bench/coll/layout.hpp"

#include <utility>

namespace moebench {

Collective CollLayout::call() const {
  const std::size_t bytes = op == CollOp::alltoall ? size_bytes / ranks : block_bytes();
  return {op, bytes / size_of(dtype), dtype, redop, root};
}

std::vector<std::size_t> CollLayout::counts(int rank, bool received) const {
  std::vector<std::size_t> all(op == CollOp::alltoallv ? ranks : 0);
  for (int peer = 0; std::cmp_less(peer, all.size()); ++peer)
    all[peer] = (received ? bytes_between(peer, rank) : bytes_between(rank, peer)) / size_of(dtype);
  return all;
}

std::size_t CollLayout::fitting_size(std::size_t wanted) const {
  if (op == CollOp::barrier) return 0;
  const std::size_t element = size_of(dtype);
  if (!gathers(op) && !scatters(op) && !transposes(op)) return wanted - wanted % element;
  // nccl-tests rounds a rank's share down to 16 bytes; below that, whole elements still work.
  const std::size_t share = wanted / ranks;
  return (share - share % (share >= 16 ? 16 : element)) * ranks;
}

Extent CollLayout::block(int rank, int peer) const {
  const std::size_t n = ranks;
  const std::size_t share = size_bytes / n;
  if (op != CollOp::alltoallv) return {peer * share, share};
  // Shares of 1, 2, ... n parts, rotated by the rank: every rank sends and receives the same total,
  // and two ranks exchange equal amounts, as an in-place call requires.
  const std::size_t unit = share % 16 == 0 && share >= 64 ? 16 : size_of(dtype);
  const auto start = [&](std::size_t k) {
    const std::size_t rest = k % n;
    return k / n * size_bytes + share / unit * rest * (rest + 1) / (n + 1) * unit;
  };
  const std::size_t k = static_cast<std::size_t>(rank) + peer;
  return {start(k) - start(rank), start(k + 1) - start(k)};
}

}  // namespace moebench
