#include "comm/api/call.hpp"

namespace moebench {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace

void Call::assign(const Collective& call, const void* input, void* output, const RouteInfo& route) {
  // Most calls repeat the last, and working out their sizes would be a tenth of a tiny call's time.
  if (!sized_ || call.op != op || call.count != count || call.dtype != dtype ||
      call.redop != redop || call.root != root)
    set_sizes(call);
  require((input != nullptr || in_bytes_ == 0) && (output != nullptr || out_bytes_ == 0),
          "a buffer of this collective is null");
  in = {static_cast<const std::byte*>(input), in_bytes_};
  out = {static_cast<std::byte*>(output), out_bytes_};

  const auto from = reinterpret_cast<std::uintptr_t>(input);
  const auto to = reinterpret_cast<std::uintptr_t>(output);
  const bool at_front = from == to && op == CollOp::reduce_scatter && route.scatters_to_front;
  in_place = from != 0 && (from + in_place_shift_ == to || at_front);
  require(in_place || std::max(from, to) >= std::min(from + in_bytes_, to + out_bytes_),
          "input and output overlap, but not as an in-place call has them");
  require(!in_place || op != CollOp::alltoallv || send_offsets == receive_offsets,
          "an in-place alltoallv needs the same counts both ways");
}

void Call::set_sizes(const Collective& call) {
  sized_ = false;
  static_cast<Collective&>(*this) = call;
  require(root >= 0 && root < ranks, "the root is no rank of this communicator");
  require(!is_block_format(dtype) || dtype == Dtype::fp8,
          "mxfp8, mxfp4 and nvfp4 serve for dispatch only; move such rows as uint8");
  require(!reduces(op) || dtype != Dtype::fp8, "fp8 cannot be reduced; choose a wider type");
  require(!reduces(op) || redop != Redop::avg || !is_integer(dtype),
          "integers have no average; take their sum");
  if (op == CollOp::barrier) count = 0;
  block = count * size_of(dtype);
  size = whole_bytes(*this, ranks);
  in_bytes_ = from_root(op) && rank != root ? 0 : gathers(op) ? block : size;
  out_bytes_ = !has_output(rank) ? 0 : scatters(op) ? block : size;
  if (op == CollOp::alltoallv) {
    in_bytes_ = add_up(send_counts, send_offsets);
    out_bytes_ = add_up(receive_counts, receive_offsets);
  }
  in_place_shift_ = scatters(op) ? rank * block : gathers(op) ? 0 - rank * block : 0;
  sized_ = op != CollOp::alltoallv;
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
