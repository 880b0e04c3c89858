#include "bench/health/schedule.hpp"

#include <algorithm>
#include <utility>

namespace moebench {
namespace {

constexpr int early_rounds = 16;
/// The links to other nodes that each rank should get, so that "most of them" means something.
constexpr int links_per_rank = 4;

}  // namespace

HealthSchedule::HealthSchedule(std::vector<std::vector<int>> nodes, std::size_t peers,
                               std::uint64_t seed)
    : nodes_(std::move(nodes)), between_(static_cast<int>(nodes_.size())) {
  for (const auto& ranks : nodes_) widest_ = std::max(widest_, static_cast<int>(ranks.size()));
  // With an odd count each one sits a round out, so meeting everyone takes a round more.
  const auto rounds_for = [&](std::size_t count) { return peers < count - 1 ? peers : count; };
  local_rounds_ = std::min(Tournament(widest_).rounds(), static_cast<int>(rounds_for(widest_)));
  if (nodes_.size() < 2) return;
  local_rounds_ = std::min(local_rounds_, early_rounds);
  meetings_ = between_.sample(rounds_for(nodes_.size()), seed);
  const auto met = static_cast<int>(std::min(meetings_.size(), nodes_.size() - 1));
  turns_ = std::min((links_per_rank * widest_ + met - 1) / met, widest_ * widest_);
}

int HealthSchedule::rounds() const {
  return local_rounds_ + static_cast<int>(meetings_.size()) * turns_;
}

bool HealthSchedule::is_early(int round) const {
  if (!crosses_nodes(round)) return round < early_rounds;
  return round - local_rounds_ < std::max(early_rounds, 2 * links_per_rank * widest_);
}

int HealthSchedule::partner(int node, int local, int round) const {
  const std::vector<int>& own = nodes_[node];
  if (!crosses_nodes(round)) {
    const Tournament within(static_cast<int>(own.size()));
    const int other = round < within.rounds() ? within.partner(local, round) : -1;
    return other < 0 ? -1 : own[other];
  }
  const int step = round - local_rounds_;
  const int turn = step % turns_;
  const int peer = between_.partner(node, meetings_[step / turns_]);
  if (peer < 0) return -1;
  const bool leads = std::pair(own.size(), node) > std::pair(nodes_[peer].size(), peer);
  const std::vector<int>& wide = leads ? own : nodes_[peer];
  const std::vector<int>& narrow = leads ? nodes_[peer] : own;
  const auto many = static_cast<int>(wide.size());
  const auto few = static_cast<int>(narrow.size());
  if (turn >= many * few) return -1;
  // Ranks in the same position meet first, as on a rail; each further lap shifts one side by one.
  const int first = wide[step % many];
  const int second = narrow[(step - turn + turn % many + turn / many) % few];
  if (own[local] == first) return second;
  return own[local] == second ? first : -1;
}

}  // namespace moebench
