#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>

namespace moebench::sim {

/// Zeroed memory that other processes can map, between two pages that fault. It lives in a file
/// without a name, so that even a killed run leaves nothing behind.
class SharedPages {
 public:
  /// Valid while the maker keeps its pages. It can be sent to another process as bytes.
  struct Address {
    pid_t process;
    int descriptor;
    ino_t inode;
    std::size_t bytes;
  };

  /// Null if the host has no room. `bytes` is a whole number of pages.
  static std::unique_ptr<SharedPages> make(std::size_t bytes);
  /// Null if the pages are gone. They and their fences take over the range at `place`, if given.
  static std::unique_ptr<SharedPages> open(const Address& address, void* place = nullptr);
  static std::size_t page_bytes();
  static std::size_t whole_pages(std::size_t bytes);

  explicit SharedPages(int descriptor) : descriptor_(descriptor) {}
  ~SharedPages();
  SharedPages(const SharedPages&) = delete;
  SharedPages& operator=(const SharedPages&) = delete;

  std::byte* data() const { return data_; }
  Address address() const;

 private:
  bool map(std::size_t bytes, void* place = nullptr);

  int descriptor_;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace moebench::sim
