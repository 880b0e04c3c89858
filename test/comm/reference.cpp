#include "reference.hpp"

namespace moebench::test {
namespace {

double value_of(const CollLayout& call, int rank, std::size_t index, std::uint64_t seed) {
  const std::uint64_t random = seed_from(seed, rank, index);
  const double sign = call.dtype != Dtype::uint8 && random % 2 == 0 ? -1 : 1;
  const bool product = reduces(call.op) && call.redop == Redop::prod;
  const std::uint64_t choices = !reduces(call.op)         ? 120
                                : !product                ? 15
                                : (rank + index) % 2 == 0 ? 3
                                                          : 1;
  return sign * static_cast<double>(1 + random / 2 % choices);
}

double reduced(const CollLayout& call, std::size_t index, std::uint64_t seed) {
  double result = value_of(call, 0, index, seed);
  for (int rank = 1; rank < call.ranks; ++rank) {
    const double value = value_of(call, rank, index, seed);
    if (call.redop == Redop::sum || call.redop == Redop::avg) result += value;
    if (call.redop == Redop::prod) result *= value;
    if (call.redop == Redop::min) result = std::min(result, value);
    if (call.redop == Redop::max) result = std::max(result, value);
  }
  return call.redop == Redop::avg ? result / call.ranks : result;
}

}  // namespace

CollLayout random_call(Random& random, int ranks, std::size_t most_bytes) {
  const auto pick = [&](const auto& values) { return values[random.below(values.size())]; };
  CollLayout call{pick(values_in(coll_op_names)), pick(values_in(dtype_names)),
                  pick(values_in(redop_names)),   static_cast<int>(random.below(ranks)),
                  random.below(2) == 0,           ranks};
  if (is_block_format(call.dtype) || (call.redop == Redop::avg && is_integer(call.dtype)))
    call.dtype = Dtype::bf16;
  const double least = static_cast<double>(size_of(call.dtype)) * ranks;
  call.size_bytes = call.fitting_size(static_cast<std::size_t>(
      least * std::pow(static_cast<double>(most_bytes) / least, random.unit())));
  return call;
}

std::string describe(const CollLayout& call) {
  return fmt::format("{} of {} B {} {}, root {}, in place {}", name_in(coll_op_names, call.op),
                     call.size_bytes, name_of(call.dtype), name_in(redop_names, call.redop),
                     call.root, call.in_place);
}

Bytes input_of(const CollLayout& call, int rank, std::uint64_t seed) {
  Bytes input(call.input(rank).bytes);
  for (std::size_t i = 0; i < input.size() / size_of(call.dtype); ++i) {
    store_element(call.dtype, input.data(), i, value_of(call, rank, i, seed));
  }
  return input;
}

Bytes output_of(const CollLayout& call, int rank, std::uint64_t seed) {
  const std::size_t element = size_of(call.dtype);
  const std::size_t count = call.output(rank).bytes / element;
  const std::size_t first = scatters(call.op) ? rank * count : 0;
  std::vector<double> values;
  const auto take = [&](int source, std::size_t from, std::size_t length) {
    for (std::size_t i = 0; i < length; ++i)
      values.push_back(value_of(call, source, from + i, seed));
  };
  if (reduces(call.op)) {
    for (std::size_t i = 0; i < count; ++i) values.push_back(reduced(call, first + i, seed));
  } else if (from_root(call.op)) {
    take(call.root, first, count);
  } else if (call.op == CollOp::sendrecv) {
    take((rank + call.ranks - 1) % call.ranks, 0, count);
  } else {
    for (int source = 0; source < call.ranks; ++source) {
      const Extent block = call.block(source, rank);
      gathers(call.op) ? take(source, 0, count / call.ranks)
                       : take(source, block.offset / element, block.bytes / element);
    }
  }
  Bytes output(values.size() * element);
  for (std::size_t i = 0; i < values.size(); ++i)
    store_element(call.dtype, output.data(), i, values[i]);
  return output;
}

}  // namespace moebench::test
