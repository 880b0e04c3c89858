#include "base/host_memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "base/units.hpp"

namespace moebench {

Buffer allocate_host(std::size_t bytes) {
  const std::size_t alignment = bytes >= huge_page_bytes ? huge_page_bytes : cache_line_bytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0) {
    throw RunError("cannot allocate {}; use a smaller size", format_bytes(bytes));
  }
#ifdef MADV_HUGEPAGE
  if (alignment == huge_page_bytes) madvise(memory, bytes / alignment * alignment, MADV_HUGEPAGE);
#endif
  std::memset(memory, 0, bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); }};
}

}  // namespace moebench
