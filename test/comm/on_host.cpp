#include <cstring>

#include "routes.hpp"

namespace moebench::test {

bool is_tested(const RouteInfo& route) { return !route.on_gpu; }

Buffer own_memory(std::size_t bytes) {
  // Aligned for its elements, and no better.
  constexpr std::size_t shift = 8;
  auto* const block = new std::byte[bytes + shift]();
  return {block + shift, [](std::byte* data) { delete[] (data - shift); }};
}

Stream own_stream() { return nullptr; }

void transfer(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

}  // namespace moebench::test
