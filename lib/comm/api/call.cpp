#include "comm/api/call.hpp"

namespace moebench {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace

void Call::assign(const Collective& call, const void* input, void* output, const RouteInfo& route) {
  static_cast<Collective&>(*this) = call;
  require(root >= 0 && root < ranks, "the root is no rank of this communicator");
  require(!reduces(op) || dtype != Dtype::fp8, "fp8 cannot be reduced; choose a wider type");
  require(!reduces(op) || redop != Redop::avg || !is_integer(dtype),
          "integers have no average; take their sum");
  if (op == CollOp::barrier) count = 0;
  block = count * size_of(dtype);
  size = whole_bytes(*this, ranks);
  std::size_t in_bytes = from_root(op) && rank != root ? 0 : gathers(op) ? block : size;
  std::size_t out_bytes = !has_output(rank) ? 0 : scatters(op) ? block : size;
  if (op == CollOp::alltoallv) {
    in_bytes = add_up(send_counts, send_offsets);
    out_bytes = add_up(receive_counts, receive_offsets);
  }
  require((input != nullptr || in_bytes == 0) && (output != nullptr || out_bytes == 0),
          "a buffer of this collective is null");
  in = {static_cast<const std::byte*>(input), in_bytes};
  out = {static_cast<std::byte*>(output), out_bytes};

  const auto from = reinterpret_cast<std::uintptr_t>(input);
  const auto to = reinterpret_cast<std::uintptr_t>(output);
  const std::size_t own = rank * block;
  const bool at_front = from == to && op == CollOp::reduce_scatter && route.scatters_to_front;
  in_place =
      from != 0 && (at_front || from + (scatters(op) ? own : 0) == to + (gathers(op) ? own : 0));
  require(in_place || std::max(from, to) >= std::min(from + in_bytes, to + out_bytes),
          "input and output overlap, but not as an in-place call has them");
  require(!in_place || op != CollOp::alltoallv || send_offsets == receive_offsets,
          "an in-place alltoallv needs the same counts both ways");
}

std::size_t Call::add_up(std::span<const std::size_t> counts,
                         std::vector<std::size_t>& offsets) const {
  require(std::cmp_equal(counts.size(), ranks), "an alltoallv needs both counts for every rank");
  offsets.resize(ranks + 1);
  for (int peer = 0; peer < ranks; ++peer)
    offsets[peer + 1] = offsets[peer] + counts[peer] * size_of(dtype);
  require(offsets.back() <= size, "the counts of an alltoallv add up to more than its count");
  return offsets.back();
}

}  // namespace moebench
