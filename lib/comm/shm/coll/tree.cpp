#include "comm/shm/coll/tree.hpp"

#include <algorithm>

#include "kernels/cpu/reduce.hpp"

namespace moebench {

void TreeCollectives::start(const Call& call) {
  std::ranges::copy(call.in, whole_.data() + (gathers(call.op) ? call.rank * call.block : 0));
  post(call, levels_[0]);
}

void TreeCollectives::finish(const Call& call) {
  merge(call, levels_[0]);
  for (const Level& level : levels_.subspan(1)) {
    post(call, level);
    merge(call, level);
  }
  mailboxes_.heard_from_all(levels_.size());
  std::copy_n(whole_.data() + (scatters(call.op) ? call.rank * call.block : 0), call.out.size(),
              call.out.data());
}

void TreeCollectives::post(const Call& call, const Level& level) {
  if (reduces(call.op)) {
    std::copy_n(whole_.data(), call.size, mailboxes_.open(call.size));
  } else {
    std::size_t most = 0;
    for (const std::vector<int>& part : level.parts) most = std::max(most, part.size());
    std::byte* to = mailboxes_.open(most * call.block);
    const auto own = std::ranges::find(level.partners, call.rank) - level.partners.begin();
    for (const int member : level.parts[own])
      to = std::copy_n(whole_.data() + member * call.block, call.block, to);
  }
  mailboxes_.post();
}

void TreeCollectives::merge(const Call& call, const Level& level) {
  std::byte* whole = whole_.data();
  terms_.clear();
  for (const int partner : level.partners)
    terms_.push_back(partner == call.rank ? whole : mailboxes_.await(partner));
  if (reduces(call.op)) {
    return cpu::reduce({&whole, 1}, terms_, call.size / size_of(call.dtype),
                       {call.dtype, call.redop, &level == &levels_.back() ? call.ranks : 1},
                       cpu::Stores::cached);
  }
  for (std::size_t part = 0; part < terms_.size(); ++part) {
    for (std::size_t i = 0; terms_[part] != whole && i < level.parts[part].size(); ++i) {
      std::copy_n(terms_[part] + i * call.block, call.block,
                  whole + level.parts[part][i] * call.block);
    }
  }
}

}  // namespace moebench
