#include "measure/experiment.hpp"

#include <algorithm>

#include "base/units.hpp"

namespace moebench {

std::string describe(const Difference& difference, std::string_view place) {
  return fmt::format("element {} of {}: expected {}, found {}", difference.element, place,
                     difference.expected, difference.found);
}

MemoryNeed Experiment::memory() const {
  MemoryNeed sum;
  for (const Candidate& candidate : candidates) {
    if (candidate.skip_reason.empty()) sum = sum + candidate.memory;
  }
  return sum;
}

std::size_t batch_for(std::size_t bytes) {
  return std::clamp<std::size_t>(256 * kib / std::max<std::size_t>(bytes, 1), 1, 256);
}

std::vector<CaseRecord> planned_cases(std::span<const Experiment> experiments, std::size_t first) {
  std::vector<CaseRecord> cases;
  for (const Experiment& experiment : experiments) {
    std::int64_t order = static_cast<std::int64_t>(first++) * cases_per_experiment;
    for (Candidate candidate : experiment.candidates) {
      candidate.for_each_case([&](CaseRecord& record) {
        record.order = order++;
        record.status = candidate.skip_reason.empty() ? Status::incomplete : Status::skipped;
        if (!candidate.skip_reason.empty()) record.note = candidate.skip_reason;
        cases.push_back(std::move(record));
      });
    }
  }
  return cases;
}

}  // namespace moebench
