#pragma once

#include "bench/backend.hpp"
#include "bench/coll/layout.hpp"

namespace moebench {

/// A collective on one back end, with operands for a batch of calls.
class CollBuffers {
 public:
  /// Collective over the team.
  CollBuffers(const Backend& backend, const MpiRanks& team, const CollLayout& layout,
              std::size_t slots, bool registered = false);
  /// All that it allocates, and how the back end makes the call.
  static Forecast forecast(const Backend& backend, const CollLayout& layout, std::size_t slots);

  std::span<std::byte> input(std::size_t slot) const { return view(slot, input_); }
  std::span<std::byte> output(std::size_t slot) const { return view(slot, output_); }
  void run(std::size_t slot, Stream stream) {
    comm_.run(call_, input(slot).data(), output(slot).data(), stream);
  }
  void group(const std::function<void()>& runs) { comm_.group(runs); }

 private:
  std::span<std::byte> view(std::size_t slot, Extent extent) const {
    return {memory_.get() + slot * slot_bytes_ + extent.offset, extent.bytes};
  }

  Communicator comm_;
  Collective call_;
  std::vector<std::size_t> send_counts_;
  std::vector<std::size_t> receive_counts_;
  std::size_t slot_bytes_;
  Extent input_;
  Extent output_;
  Buffer memory_;
};

}  // namespace moebench
