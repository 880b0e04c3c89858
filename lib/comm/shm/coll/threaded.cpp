#include "comm/shm/coll/threaded.hpp"

#include <algorithm>
#include <vector>

#include "base/blocks.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

/// Moving this much takes about as long as waking a thread.
constexpr std::size_t share_bytes = 256 * kib;

template <class Byte>
std::vector<Byte*> advanced(std::span<Byte* const> pointers, std::size_t bytes) {
  std::vector<Byte*> result(pointers.begin(), pointers.end());
  for (Byte*& pointer : result) pointer += bytes;
  return result;
}

}  // namespace

template <class Work>
bool ThreadedKernels::share(std::size_t bytes, const Work& work) const {
  if (bytes <= share_bytes || threads_.size() == 1) return false;
  threads_.run(ceil_div(bytes, share_bytes), 1, [&](std::size_t first, std::size_t end) {
    work(first * share_bytes, std::min(bytes, end * share_bytes) - first * share_bytes);
    cpu::finish_streaming();
  });
  return true;
}

void ThreadedKernels::copy(std::span<std::byte* const> to, const std::byte* from, std::size_t bytes,
                           cpu::Stores stores) const {
  const auto part = [&](std::size_t at, std::size_t length) {
    cpu::copy_to_all(advanced(to, at), from + at, length, stores);
  };
  if (!share(bytes, part)) cpu::copy_to_all(to, from, bytes, stores);
}

void ThreadedKernels::reduce(std::span<std::byte* const> to, std::span<const std::byte* const> from,
                             std::size_t bytes, const cpu::Reduction& reduction,
                             cpu::Stores stores) const {
  const std::size_t element = size_of(reduction.dtype);
  const auto part = [&](std::size_t at, std::size_t length) {
    cpu::reduce(advanced(to, at), advanced(from, at), length / element, reduction, stores);
  };
  if (!share(bytes, part)) cpu::reduce(to, from, bytes / element, reduction, stores);
}

}  // namespace moebench
