#include "comm/shm/huge_view.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"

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

}  // namespace moebench
