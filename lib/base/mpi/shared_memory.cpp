#include "base/mpi/shared_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/blocks.hpp"
#include "base/cast.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/host_memory.hpp"
#include "base/mpi/descriptor.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

/// MADV_COLLAPSE, which C libraries before 2023 do not name.
constexpr int collapse_advice = 25;

/// Huge pages are given only where the address and the file offset agree modulo their size.
Buffer map_aligned(const Descriptor& file, std::size_t bytes) {
  const std::size_t room = bytes + huge_page_bytes;
  void* reserved = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved != MAP_FAILED) {
    const auto address = reinterpret_cast<std::uintptr_t>(reserved);
    Buffer memory(
        static_cast<std::byte*>(reserved) + (round_up(address, huge_page_bytes) - address),
        [=](std::byte* /*data*/) { munmap(reserved, room); });
    if (mmap(memory.get(), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.number, 0) !=
        MAP_FAILED) {
      return memory;
    }
  }
  throw RunError("cannot map {} of shared memory: {}; check ulimit -v, or use a smaller size",
                 format_bytes(bytes), system_reason());
}

/// The same untouched pages on every rank of `node`. A rank throws only after the collective part.
Buffer map_together(const MpiRanks& node, std::size_t bytes) {
  Descriptor file(node.rank() == 0 ? memfd_create("moebench", MFD_CLOEXEC) : -1);
  const bool failed =
      node.rank() == 0 && (file.number < 0 || ftruncate(file.number, narrow<off_t>(bytes)) != 0);
  const std::string reason = node.broadcast(failed ? system_reason() : "", 0);
  if (!reason.empty()) {
    throw RunError("cannot make {} of shared memory: {}; check ulimit -f and -n",
                   format_bytes(bytes), reason);
  }
  broadcast_descriptor(node, file, 0);
  if (file.number < 0) {
    throw RunError(
        "rank {} cannot share memory with rank {} on the same host; start their containers in one "
        "network namespace",
        node.world_ranks()[node.rank()], node.world_ranks()[0]);
  }
  return map_aligned(file, bytes);
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::string why_no_shared_memory(const MpiRanks& ranks) {
  const auto node = ranks.split(ranks.node());
  std::string obstacle;
  try {
    map_together(*node, page_bytes());
  } catch (const RunError& error) {
    obstacle = error.what();
  }
  return ranks.first_text(obstacle);
}

SharedMemory::SharedMemory(MpiRanks& node, std::size_t bytes) {
  const auto sizes = node.all_gather(round_up(bytes, page_bytes()));
  const std::size_t total = std::reduce(sizes.begin(), sizes.end());
  memory_ = map_together(node, total);
  for (std::byte* next = memory_.get(); const std::size_t size : sizes)
    parts_.push_back(std::exchange(next, next + size));

  // Rows scattered over small pages miss the TLB, and shared memory gets huge ones only on request,
  // from Linux 6.1. One page of each is enough to collapse it, and cheaper than faulting all in.
  std::byte* own = parts_[node.rank()];
  for (std::size_t at = 0; at < sizes[node.rank()]; at += huge_page_bytes) own[at] = {};
  madvise(own, sizes[node.rank()], collapse_advice);
  std::memset(own, 0, sizes[node.rank()]);
  node.barrier();
  // Otherwise the page faults of a peer's segment would land in timed samples.
  for (std::size_t at = 0, step = page_bytes(); at < total; at += step) {
    [[maybe_unused]] const std::byte touched =
        *static_cast<volatile std::byte*>(memory_.get() + at);
  }
  node.barrier();
}

}  // namespace moebench
