#pragma once

#include <cstddef>
#include <span>

namespace moebench {

/// A second view of shared memory, placed so that it can lie on huge pages.
///
/// Private buffers get huge pages for the asking, but /dev/shm seldom does, and rows scattered over
/// small pages miss the TLB. Linux 6.1 can collapse shared pages on request, though only where the
/// address and the file offset agree modulo the huge page size, which MPI does not arrange.
class HugeView {
 public:
  /// `memory` is page-aligned. Where no view can be made, data() is that memory itself.
  explicit HugeView(std::span<std::byte> memory);
  ~HugeView();
  HugeView(const HugeView&) = delete;
  HugeView& operator=(const HugeView&) = delete;

  std::byte* data() const { return data_; }
  /// Asks for huge pages, which are allocated near the caller if there are none yet. Best effort.
  void collapse() const;

 private:
  std::byte* data_;
  std::size_t bytes_;
  std::span<std::byte> reserved_;
};

}  // namespace moebench
