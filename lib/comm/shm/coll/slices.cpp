#include "comm/shm/coll/slices.hpp"

#include <algorithm>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"

namespace moebench {

Extent slice_of(std::size_t bytes, std::size_t index, std::size_t count) {
  const Blocks lines(ceil_div(bytes, cache_line_bytes), count);
  const std::size_t first = std::min(bytes, lines.first(index) * cache_line_bytes);
  return {first, std::min(bytes - first, lines.size(index) * cache_line_bytes)};
}

template <class Work>
void SlicedCollectives::for_each_piece(const Call& call, const Level& level, std::size_t block,
                                       const Work& work) {
  const Extent slice = slice_of(call.size, level.index, level.size);
  for (std::size_t at = slice.offset; at < slice.offset + slice.bytes;) {
    std::size_t end = std::min(slice.offset + slice.bytes, (at / block + 1) * block);
    holders_.clear();
    for (const std::vector<int>& part : level.parts) {
      std::size_t holder = 0;
      if (part.size() > 1) {
        holder =
            Blocks(ceil_div(call.size, cache_line_bytes), part.size()).owner(at / cache_line_bytes);
        const Extent held = slice_of(call.size, holder, part.size());
        end = std::min(end, held.offset + held.bytes);
      }
      holders_.push_back(part[holder]);
    }
    work(at, end - at);
    at = end;
  }
}

void SlicedCollectives::run(const Call& call, const Operands& operands,
                            std::span<const Level> levels, cpu::Stores stores) {
  if (reduces(call.op)) {
    reduce(call, operands, levels, stores);
    if (call.op != CollOp::allreduce) return;
  } else {
    for_each_piece(call, levels.back(), call.block, [&](std::size_t at, std::size_t bytes) {
      const std::byte* source = gathers(call.op)
                                    ? operands.inputs[at / call.block] + at % call.block
                                    : operands.inputs[call.root] + at;
      const cpu::Stores used = aim_at_holders(operands, at, source, stores);
      kernels_.copy(targets_, source, bytes, used);
    });
  }
  for (std::size_t level = levels.size() - 1; level-- > 0;) {
    cpu::finish_streaming();
    mailboxes_.barrier();
    for_each_piece(call, levels[level], call.size, [&](std::size_t at, std::size_t bytes) {
      const std::byte* source = operands.outputs[mailboxes_.rank()] + at;
      const cpu::Stores used = aim_at_holders(operands, at, source, stores);
      kernels_.copy(targets_, source, bytes, used);
    });
  }
}

void SlicedCollectives::reduce(const Call& call, const Operands& operands,
                               std::span<const Level> levels, cpu::Stores stores) {
  for (std::size_t level = 0; level < levels.size(); ++level) {
    const bool top = level + 1 == levels.size();
    if (level > 0) mailboxes_.barrier();
    for_each_piece(call, levels[level], call.block, [&](std::size_t at, std::size_t bytes) {
      sources_.clear();
      for (const int holder : holders_)
        sources_.push_back((level == 0 ? operands.inputs[holder] : operands.outputs[holder]) + at);
      if (!top) {
        holders_.assign(1, mailboxes_.rank());
      } else if (call.op != CollOp::allreduce) {
        holders_.assign(1, to_root(call.op) ? call.root : static_cast<int>(at / call.block));
      }
      const cpu::Stores used =
          aim_at_holders(operands, at, nullptr, top ? stores : cpu::Stores::cached);
      kernels_.reduce(targets_, sources_, bytes, {call.dtype, call.redop, top ? call.ranks : 1},
                      used);
    });
  }
}

cpu::Stores SlicedCollectives::aim_at_holders(const Operands& operands, std::size_t offset,
                                              const std::byte* source, cpu::Stores stores) {
  // This rank's own comes first, and no two ranks go on with the same one.
  std::ranges::rotate(holders_, std::ranges::find(holders_, mailboxes_.rank()));
  targets_.clear();
  bool own_first = false;
  for (const int holder : holders_) {
    std::byte* output = operands.outputs[holder];
    if (output == nullptr || output + offset == source) continue;
    own_first = own_first || holder == mailboxes_.rank();
    targets_.push_back(output + offset);
  }
  return stores == cpu::Stores::streaming_to_others && !own_first ? cpu::Stores::streaming : stores;
}

}  // namespace moebench
