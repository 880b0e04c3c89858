#include "comm/api/peer_buffers.hpp"

#include "base/blocks.hpp"

namespace moebench {

Buffer PeerBuffers::allocate(std::size_t bytes) {
  std::size_t index = 1;
  while (index < mappings_.size() && !mappings_[index].parts.empty()) ++index;
  if (index == mappings_.size()) mappings_.emplace_back();
  mappings_[index] = map_(bytes);
  return {mappings_[index].parts[member_],
          [this, index](std::byte* /*data*/) { mappings_[index] = {}; }};
}

void PeerBuffers::grow() {
  const std::size_t bytes = std::max(wanted_bytes_, mappings_[0].own_bytes);
  mappings_[0] = {};
  mappings_[0] = map_(bytes);
}

std::uint64_t PeerBuffers::locate(std::span<const std::byte> data) const {
  for (std::size_t index = 0; index < mappings_.size() && !data.empty(); ++index) {
    const Mapping& mapping = mappings_[index];
    if (data.size() > mapping.own_bytes) continue;
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(data.data()) -
                                  reinterpret_cast<std::uintptr_t>(mapping.parts[member_]);
    if (offset <= mapping.own_bytes - data.size()) return (index + 1) << offset_bits | offset;
  }
  return 0;
}

PeerBuffers::Notice PeerBuffers::give_notice(const Call& call, bool copy_input, bool peers_write) {
  Notice notice{copy_input ? 0 : locate(call.in), peers_write ? locate(call.out) : 0};
  const bool stages_input = !call.in.empty() && notice.input == 0;
  const bool stages_output = !call.out.empty() && notice.output == 0 && peers_write;
  Extent input{0, stages_input ? call.in.size() : 0};
  Extent output{round_up(input.bytes, 512), stages_output ? call.out.size() : 0};
  if (call.in_place && stages_input && stages_output && !copy_input) {
    // The call stays in place, which the other members count on.
    input.offset = gathers(call.op) ? call.rank * call.block : 0;
    output.offset = scatters(call.op) ? call.rank * call.block : 0;
  }
  return stage(notice, input, output);
}

PeerBuffers::Notice PeerBuffers::give_notice_with_scratch(const Call& call, std::size_t bytes) {
  const Notice notice{locate(call.in)};
  const Extent input{0, notice.input == 0 ? call.in.size() : 0};
  return stage(notice, input, {round_up(input.bytes, 512), bytes});
}

PeerBuffers::Notice PeerBuffers::stage(Notice notice, Extent input, Extent output) {
  staged_input_ = staged_output_ = nullptr;
  wanted_bytes_ =
      std::max(input.offset + input.bytes, output.bytes > 0 ? output.offset + output.bytes : 0);
  if (wanted_bytes_ > mappings_[0].own_bytes) return {.cramped = true};
  constexpr std::uint64_t staging = 1ULL << offset_bits;
  if (input.bytes > 0) staged_input_ = address(member_, notice.input = staging + input.offset);
  if (output.bytes > 0) staged_output_ = address(member_, notice.output = staging + output.offset);
  return notice;
}

}  // namespace moebench
