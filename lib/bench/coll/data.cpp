#include "bench/coll/data.hpp"

#include <algorithm>

#include "base/blocks.hpp"
#include "base/random.hpp"

namespace moebench {
namespace {

Buffer make_table(Device& device, Dtype dtype, std::span<const double> values) {
  std::vector<std::byte> bytes(values.size() * size_of(dtype));
  for (std::size_t i = 0; i < values.size(); ++i) store_element(dtype, bytes.data(), i, values[i]);
  Buffer table = device.allocate(2 * bytes.size());
  device.upload(table.get(), bytes);
  device.upload(table.get() + bytes.size(), bytes);
  return table;
}

}  // namespace

double ReductionValues::input(int rank, std::size_t index) const {
  const std::uint64_t random =
      scramble(seed + index * golden_step + (static_cast<std::uint64_t>(rank) << 32U));
  const auto pick = [&](std::uint64_t choices) {
    return static_cast<double>((random >> 1U) % choices);
  };
  const auto in_window = [&](std::size_t width) { return (index * width + rank) % ranks < width; };
  const double sign = dtype != Dtype::uint8 && (random & 1U) != 0 ? -1 : 1;
  if (op == Redop::prod) return in_window(4) ? sign * (2 + pick(2)) : sign;  // at most 81
  if (op == Redop::min || op == Redop::max) {
    // The values straddle the point where signed and unsigned bytes order differently.
    const double middle = dtype == Dtype::uint8 ? 128 : 0;
    const double outwards = op == Redop::max ? 1 : -1;
    return middle + outwards * (in_window(1) ? 1 + pick(120) : -pick(120));
  }
  return size_of(dtype) > 2 || in_window(16) ? sign * (1 + pick(7)) : 0;  // at most 112 if narrow
}

double ReductionValues::result(std::size_t index) const {
  double value = input(0, index);
  for (int rank = 1; rank < ranks; ++rank) {
    const double next = input(rank, index);
    value = op == Redop::prod  ? value * next
            : op == Redop::min ? std::min(value, next)
            : op == Redop::max ? std::max(value, next)
                               : value + next;
  }
  return op == Redop::avg ? value / ranks : value;
}

CollectiveData::CollectiveData(MpiRanks& comm, Device& device, const CollLayout& call,
                               std::uint64_t seed)
    : comm_(comm),
      device_(device),
      call_(call),
      rank_(comm.rank()),
      // Groups that run side by side get different data, so that crossed wires show.
      seed_(seed_from(seed, comm.world_ranks()[0])) {
  if (!reduces(call.op)) return;
  const ReductionValues values{call.dtype, call.redop, call.ranks, seed_};
  std::vector<double> table(reduction_period);
  for (std::size_t i = 0; i < table.size(); ++i) table[i] = values.input(rank_, i);
  inputs_ = make_table(device, call.dtype, table);
  // A result costs a pass over all ranks, so each rank works out a share and they swap them.
  const Blocks shares(table.size(), call.ranks);
  for (std::size_t i = 0; i < table.size(); ++i) {
    table[i] = std::cmp_equal(shares.owner(i), rank_) ? values.result(i) : -1e300;
  }
  comm.max(table);
  results_ = make_table(device, call.dtype, table);
}

void CollectiveData::prepare(const CollBuffers& buffers, const Turn& turn) const {
  for (std::size_t slot = 0; slot < turn.batch; ++slot) {
    if (!turn.refill) device_.clear(buffers.output(slot));
    if (turn.refill || call_.in_place) fill(buffers.input(slot), turn.variant_of(slot));
  }
}

Fault CollectiveData::check(const CollBuffers& buffers, const Turn& turn) const {
  for (std::size_t slot = 0; slot < turn.batch; ++slot) {
    if (Fault fault = check_output(buffers.output(slot), turn.variant_of(slot))) return fault;
  }
  return {};
}

void CollectiveData::fill(std::span<std::byte> input, std::uint64_t variant) const {
  Checks& checks = device_.checks();
  if (input.empty()) return;
  if (reduces(call_.op)) return checks.fill_repeating(input, period(inputs_, variant, 0));
  if (!scatters(call_.op) && !transposes(call_.op))
    return checks.fill_pattern(input, key_of(rank_, -1, variant));
  for (int target = 0; target < call_.ranks; ++target) {
    const std::size_t bytes = call_.bytes_between(rank_, target);
    checks.fill_pattern(input.first(bytes), key_of(rank_, target, variant));
    input = input.subspan(bytes);
  }
}

Fault CollectiveData::check_output(std::span<const std::byte> output, std::uint64_t variant) const {
  Checks& checks = device_.checks();
  if (output.empty()) return {};
  if (reduces(call_.op)) {
    const std::size_t first = scatters(call_.op) ? rank_ * output.size() / size_of(call_.dtype) : 0;
    const Verdict verdict =
        checks.check_repeating(output, period(results_, variant, first), call_.dtype);
    return verdict ? Fault(describe(*verdict, "the result")) : Fault();
  }
  const int target = scatters(call_.op) || transposes(call_.op) ? rank_ : -1;
  const auto check_from = [&](int source, std::span<const std::byte> block) -> Fault {
    const Verdict verdict =
        checks.check_pattern(block, key_of(source, target, variant), call_.dtype);
    if (!verdict) return {};
    return describe(*verdict, fmt::format("the block from rank {}", comm_.world_ranks()[source]));
  };
  if (from_root(call_.op)) return check_from(call_.root, output);
  if (call_.op == CollOp::sendrecv)
    return check_from((rank_ + call_.ranks - 1) % call_.ranks, output);
  for (int source = 0; source < call_.ranks; ++source) {
    const std::size_t bytes = call_.bytes_between(source, rank_);
    if (Fault fault = check_from(source, output.first(bytes))) return fault;
    output = output.subspan(bytes);
  }
  return {};
}

std::uint32_t CollectiveData::key_of(int source, int target, std::uint64_t variant) const {
  return static_cast<std::uint32_t>(seed_from(seed_, variant, source, target));
}

std::span<const std::byte> CollectiveData::period(const Buffer& table, std::uint64_t variant,
                                                  std::size_t first) const {
  const std::size_t element = size_of(call_.dtype);
  // Each variant starts elsewhere in the period.
  const std::size_t start = (variant * 1021 + first) % reduction_period;
  return {table.get() + start * element, reduction_period * element};
}

}  // namespace moebench
