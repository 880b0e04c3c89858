#include "sim/cuda/shared_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

namespace moebench::sim {

std::unique_ptr<SharedPages> SharedPages::make(std::size_t bytes) {
  auto pages = std::make_unique<SharedPages>(memfd_create("moebench-sim", MFD_CLOEXEC));
  if (ftruncate(pages->descriptor_, static_cast<off_t>(bytes)) != 0 || !pages->map(bytes))
    return nullptr;
  return pages;
}

std::unique_ptr<SharedPages> SharedPages::open(const Address& address, void* place) {
  const std::string path =
      "/proc/" + std::to_string(address.process) + "/fd/" + std::to_string(address.descriptor);
  // The descriptor's number may have gone to another file since.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != address.inode) return nullptr;
  auto pages = std::make_unique<SharedPages>(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!pages->map(address.bytes, place)) return nullptr;
  return pages;
}

std::size_t SharedPages::page_bytes() { return sysconf(_SC_PAGESIZE); }

std::size_t SharedPages::whole_pages(std::size_t bytes) {
  return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

SharedPages::~SharedPages() {
  if (data_ != nullptr) munmap(data_ - page_bytes(), bytes_ + 2 * page_bytes());
  if (descriptor_ >= 0) close(descriptor_);
}

SharedPages::Address SharedPages::address() const {
  struct stat status{};
  fstat(descriptor_, &status);
  return {getpid(), descriptor_, status.st_ino, bytes_};
}

bool SharedPages::map(std::size_t bytes, void* place) {
  void* fence = place != nullptr ? place
                                 : mmap(nullptr, bytes + 2 * page_bytes(), PROT_NONE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fence == MAP_FAILED) return false;
  data_ = static_cast<std::byte*>(fence) + page_bytes();
  bytes_ = bytes;
  return mmap(data_, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_, 0) !=
         MAP_FAILED;
}

}  // namespace moebench::sim
