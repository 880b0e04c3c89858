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
  staged_input_ = staged_output_ = nullptr;
  wanted_bytes_ = 0;
  if (!stages_input && !stages_output) return notice;

  std::size_t input_at = 0;
  std::size_t output_at = stages_input ? round_up(call.in.size(), 512) : 0;
  if (call.in_place && stages_input && stages_output && !copy_input) {
    // The call stays in place, which the other members count on.
    input_at = gathers(call.op) ? call.rank * call.block : 0;
    output_at = scatters(call.op) ? call.rank * call.block : 0;
  }
  wanted_bytes_ = std::max(stages_input ? input_at + call.in.size() : 0,
                           stages_output ? output_at + call.out.size() : 0);
  if (wanted_bytes_ > mappings_[0].own_bytes) return {.cramped = true};
  constexpr std::uint64_t staging = 1ULL << offset_bits;
  if (stages_input) staged_input_ = address(member_, notice.input = staging + input_at);
  if (stages_output) staged_output_ = address(member_, notice.output = staging + output_at);
  return notice;
}

}  // namespace moebench
