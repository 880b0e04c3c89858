#include "comm/shm/shared_window.hpp"

#include <utility>

#include "moebench/comm.hpp"

namespace moebench {
namespace {

std::size_t mailbox_bytes(std::size_t payload_capacity) {
  return round_up(Mailboxes::bytes_for(payload_capacity), page_bytes());
}

std::size_t window_bytes(std::size_t bytes, std::size_t payload_capacity) {
  return mailbox_bytes(payload_capacity) + round_up(bytes, page_bytes());
}

}  // namespace

void require_shared_memory(const MpiRanks& ranks) {
  const std::string obstacle = why_no_shared_memory(ranks);
  if (!obstacle.empty()) throw Refusal(obstacle);
}

MemoryNeed SharedWindow::need(std::size_t bytes, std::size_t payload_capacity,
                              std::size_t node_ranks) {
  const auto shared = static_cast<double>(window_bytes(bytes, payload_capacity));
  // Every rank maps every segment, at 8 bytes of page table a page.
  return {shared * static_cast<double>(node_ranks) * 8 / static_cast<double>(page_bytes()), shared};
}

SharedWindow::SharedWindow(MpiRanks& node, std::size_t bytes, std::size_t payload_capacity,
                           WaitPolicy wait)
    : rank_(node.rank()), memory_(node, window_bytes(bytes, payload_capacity)) {
  for (std::byte* part : memory_.parts())
    segments_.push_back(part + mailbox_bytes(payload_capacity));
  const auto names = node.world_ranks();
  mailboxes_ =
      std::make_unique<Mailboxes>(memory_.parts(), node.rank(), payload_capacity, std::move(wait),
                                  std::vector(names.begin(), names.end()));
}

}  // namespace moebench
