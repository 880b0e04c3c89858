#include "comm/cuda/all_reduce_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "base/units.hpp"

namespace moebench::comm {

AllReduce AllReducePlan::choose(std::size_t bytes, bool in_place, bool switch_can) const {
  if (rows.empty()) return AllReduce::two_shot;
  const auto row = std::ranges::lower_bound(rows, bytes, {}, &Row::bytes);
  const bool measured = row != rows.end();
  const Row& nearest = measured ? *row : rows.back();
  AllReduce best = AllReduce::two_shot;
  const auto consider = [&](AllReduce kernel, bool possible) {
    if (possible &&
        nearest.seconds.at(static_cast<int>(kernel)) < nearest.seconds.at(static_cast<int>(best))) {
      best = kernel;
    }
  };
  consider(AllReduce::flagged, measured);
  consider(AllReduce::one_shot, measured && !in_place);
  consider(AllReduce::in_switch, switch_can);
  return best;
}

bool AllReducePlan::uses_switch(std::size_t bytes) const {
  const auto wins = [&](std::size_t size) {
    return choose(std::min(size, bytes), true, true) == AllReduce::in_switch;
  };
  return wins(bytes) || std::ranges::any_of(rows, wins, &Row::bytes);
}

std::string AllReducePlan::describe() const {
  const auto name_at = [&](std::size_t bytes) {
    return std::string(all_reduce_names.at(static_cast<int>(choose(bytes, false, true))));
  };
  std::string text;
  for (const Row& row : rows) {
    if (name_at(row.bytes) != name_at(row.bytes + 1))
      text += fmt::format("{} to {}, ", name_at(row.bytes), format_bytes(row.bytes));
  }
  return text + (text.empty() ? "" : "then ") + name_at(SIZE_MAX);
}

}  // namespace moebench::comm
