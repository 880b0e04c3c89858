#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

// Plants a fault in the host, as these variables say:
//   BAD_MEMORY=1      two pages of each large buffer are one, as with a broken address line
//   LOST_PRODUCT=N    the Nth matrix product is not made
//   SLOW_PRODUCTS=N   each product takes N times as long

namespace {

long variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stol(value) : 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int madvise(void* start, std::size_t bytes, int advice) noexcept {
  constexpr std::size_t large = 48 << 20;
  if (advice != MADV_HUGEPAGE || bytes < large || variable("BAD_MEMORY") == 0) return 0;
  const long page = sysconf(_SC_PAGESIZE);
  const int cell = memfd_create("cell", 0);
  if (ftruncate(cell, page) != 0) std::abort();
  for (const long at : {page, 3 * page}) {
    if (mmap(static_cast<char*>(start) + at, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             cell, 0) == MAP_FAILED) {
      std::abort();
    }
  }
  return close(cell);
}

extern "C" int dnnl_primitive_execute(void* primitive, void* stream, int count, void* arguments) {
  static std::atomic<long> calls = 0;
  if (++calls == variable("LOST_PRODUCT")) return 0;
  // The module that calls this was loaded privately, and oneDNN with it.
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  void* library = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  const auto real = reinterpret_cast<decltype(&dnnl_primitive_execute)>(dlsym(library, __func__));
  const auto start = std::chrono::steady_clock::now();
  const int status = real(primitive, stream, count, arguments);
  std::this_thread::sleep_for((std::chrono::steady_clock::now() - start) *
                              (variable("SLOW_PRODUCTS") - 1));
  return status;
}
