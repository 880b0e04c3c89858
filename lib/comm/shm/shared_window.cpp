#include "comm/shm/shared_window.hpp"

#include <cstring>

#include "base/cast.hpp"

namespace moebench {
namespace {

constexpr std::size_t page_bytes = 4096;

std::size_t mailbox_bytes(std::size_t payload_capacity) {
  return round_up(Mailboxes::bytes_for(payload_capacity), page_bytes);
}

/// The spare page allows aligning, which MPI does not promise.
std::size_t window_bytes(std::size_t bytes, std::size_t payload_capacity) {
  return page_bytes + mailbox_bytes(payload_capacity) + round_up(bytes, page_bytes);
}

}  // namespace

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
