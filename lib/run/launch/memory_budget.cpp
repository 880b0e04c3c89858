#include "run/launch/memory_budget.hpp"

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

std::string size_text(double bytes) {
  return format_bytes(static_cast<std::size_t>(std::min(bytes, 0x1p63)));
}

}  // namespace

MemoryBudget::MemoryBudget(MpiRanks& world, MpiRanks& host, double gpu_bytes)
    : world_(world), host_(host), free_(host.all_gather(free_memory())[0]), gpu_bytes_(gpu_bytes) {}

std::vector<std::string> MemoryBudget::shortages(std::span<const MemoryNeed> needs) const {
  // The libraries need some memory too.
  constexpr double margin = 0.95;
  std::vector<double> sums;
  sums.reserve(needs.size());
  for (const MemoryNeed& need : needs) sums.push_back(need.host_bytes());
  host_.sum(sums);
  std::vector<std::string> reasons(needs.size());
  std::vector<double> short_ranks(needs.size(), -1);
  for (std::size_t i = 0; i < needs.size(); ++i) {
    if (needs[i].gpu_bytes > margin * gpu_bytes_) {
      reasons[i] =
          fmt::format("needs {} of GPU memory on rank {}, which has {} free",
                      size_text(needs[i].gpu_bytes / margin), world_.rank(), size_text(gpu_bytes_));
      short_ranks[i] = world_.rank();
    }
    if (sums[i] <= margin * free_) continue;
    reasons[i] =
        fmt::format("needs {} of memory for {} on one host, which has {} free",
                    size_text(sums[i] / margin), counted(host_.size(), "rank"), size_text(free_));
    short_ranks[i] = world_.rank();
  }
  world_.max(short_ranks);
  for (std::size_t i = 0; i < needs.size(); ++i) {
    if (short_ranks[i] >= 0)
      reasons[i] = world_.broadcast(reasons[i], static_cast<int>(short_ranks[i]));
  }
  return reasons;
}

}  // namespace moebench
