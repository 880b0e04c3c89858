#include "comm/shm/shared_window.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "base/cast.hpp"

namespace moebench {
namespace {

/// MADV_COLLAPSE, which C libraries before 2023 do not name.
constexpr int collapse_advice = 25;

std::uintptr_t address_of(const std::byte* data) { return reinterpret_cast<std::uintptr_t>(data); }

/// Where `memory` starts in its file, if it lies within one shared mapping.
std::optional<std::uintptr_t> file_offset(std::span<const std::byte> memory) {
  const std::uintptr_t address = address_of(memory.data());
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t start = 0, end = 0, offset = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> access >> offset;
    if (access == "rw-s" && start <= address && address + memory.size() <= end) {
      return offset + (address - start);
    }
  }
  return std::nullopt;
}

constexpr std::size_t page_bytes = 4096;

std::size_t mailbox_bytes(std::size_t payload_capacity) {
  return round_up(Mailboxes::bytes_for(payload_capacity), page_bytes);
}

/// The spare page allows aligning, which MPI does not promise.
std::size_t window_bytes(std::size_t bytes, std::size_t payload_capacity) {
  return page_bytes + mailbox_bytes(payload_capacity) + round_up(bytes, page_bytes);
}

}  // namespace

HugeView::HugeView(std::span<std::byte> memory) : data_(memory.data()), bytes_(memory.size()) {
  const auto offset = bytes_ >= huge_page_bytes ? file_offset(memory) : std::nullopt;
  if (!offset) return;
  const std::size_t room = bytes_ + huge_page_bytes;
  void* reserved = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return;
  reserved_ = {static_cast<std::byte*>(reserved), room};
  std::byte* start = reserved_.data() + (*offset - address_of(reserved_.data())) % huge_page_bytes;
  // An old size of 0 maps the same pages again, and leaves MPI's own mapping as it is.
  // The system call is made directly, since UCX up to 1.14 hooks mremap and drops the address.
  const long mapped = syscall(SYS_mremap, data_, 0, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, start);
  if (std::cmp_equal(mapped, address_of(start))) data_ = start;
}

HugeView::~HugeView() {
  if (!reserved_.empty()) munmap(reserved_.data(), reserved_.size());
}

void HugeView::collapse() const {
  if (!reserved_.empty()) madvise(data_, bytes_, collapse_advice);
}

MemoryNeed SharedWindow::need(std::size_t bytes, std::size_t payload_capacity,
                              std::size_t node_ranks) {
  const auto shared = static_cast<double>(window_bytes(bytes, payload_capacity));
  // Every rank maps every segment, at 8 bytes of page table a page.
  return {shared * static_cast<double>(node_ranks) * 8 / page_bytes, shared};
}

SharedWindow::SharedWindow(MpiRanks& node, std::size_t bytes, std::size_t payload_capacity,
                           WaitPolicy wait)
    : rank_(node.rank()) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  // Lets each segment start on a page of its own, and so lie on its owner's NUMA node.
  MPI_Info_set(info, "alloc_shared_noncontig", "true");
  void* base = nullptr;
  const std::size_t my_bytes = window_bytes(bytes, payload_capacity);
  const int code =
      MPI_Win_allocate_shared(narrow<MPI_Aint>(my_bytes), 1, info, node.handle(), &base, &window_);
  MPI_Info_free(&info);
  check_mpi(code, "MPI_Win_allocate_shared");
  const auto sizes = node.all_gather(my_bytes - page_bytes);

  std::vector<std::byte*> boxes;
  for (int peer = 0; peer < node.size(); ++peer) {
    MPI_Aint size = 0;
    int unit = 0;
    check_mpi(MPI_Win_shared_query(window_, peer, &size, &unit, &base), "MPI_Win_shared_query");
    const auto address = reinterpret_cast<std::uintptr_t>(base);
    std::byte* start = static_cast<std::byte*>(base) + (round_up(address, page_bytes) - address);
    boxes.push_back(views_.emplace_back(std::span(start, sizes[peer])).data());
    segments_.push_back(boxes.back() + mailbox_bytes(payload_capacity));
  }
  const int me = node.rank();
  // One page of each is enough to collapse it, and much cheaper than faulting all in first.
  for (std::size_t at = 0; at < sizes[me]; at += huge_page_bytes) boxes[me][at] = {};
  views_[me].collapse();
  std::memset(boxes[me], 0, sizes[me]);
  node.barrier();
  for (int peer = 0; peer < node.size(); ++peer) {
    // Otherwise the page faults of a peer's segment would land in timed samples.
    for (std::size_t at = 0; at < sizes[peer]; at += page_bytes) {
      [[maybe_unused]] const std::byte touched =
          *static_cast<volatile std::byte*>(boxes[peer] + at);
    }
  }
  node.barrier();

  const auto names = node.world_ranks();
  mailboxes_ =
      std::make_unique<Mailboxes>(std::move(boxes), node.rank(), payload_capacity, std::move(wait),
                                  std::vector(names.begin(), names.end()));
}

SharedWindow::~SharedWindow() {
  if (may_free_collectively()) MPI_Win_free(&window_);
}

}  // namespace moebench
