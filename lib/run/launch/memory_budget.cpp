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
  // Open MPI refuses a window that leaves less than a twentieth of /dev/shm.
  constexpr double margin = 0.95;
  std::vector<double> sums;
  for (const MemoryNeed& need : needs)
    sums.insert(sums.end(), {need.host_bytes(), need.shared_bytes});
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
    const bool in_memory = sums[2 * i] > margin * free_.total;
    if (!in_memory && sums[2 * i + 1] <= margin * free_.shared) continue;
    reasons[i] = fmt::format("needs {} of {} for {} on one host, which has {} free",
                             size_text(sums[2 * i + (in_memory ? 0 : 1)] / margin),
                             in_memory ? "memory" : "/dev/shm", counted(host_.size(), "rank"),
                             size_text(in_memory ? free_.total : free_.shared));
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
