#include "gpu_checks.hpp"

#include "record/keys.hpp"
#include "series/metal/self_test.hpp"

namespace moebench {
namespace {

/// As a case it decides the exit status, of the run and of every later report.
void add_failure(RankRecord& record, const std::string& op, Status status,
                 const std::string& note) {
  record.cases.push_back({.key = {"primitives", op, "metal", 1, 1, "fp32"},
                          .order = -1,
                          .participants = status == Status::wrong ? 1 : 0,
                          .status = status,
                          .note = note});
}

}  // namespace

void record_gpu_checks(metal::Device& gpu, const std::string& program, RankRecord& record) {
  try {
    record.environment.merge(metal::measure_startup({program}));
  } catch (const RunError& error) {
    add_failure(record, "startup", Status::incomplete, error.what());
  }
  for (const auto& [loading, name] : metal::loading_names) {
    const std::string test = keys::tests + std::string(name);
    const std::string verdict = metal::self_test(gpu, loading);
    record.environment[test] = verdict;
    if (!verdict.starts_with("FAILED")) continue;
    const bool ran = !verdict.starts_with(metal::failed_to_run);
    add_failure(record, test, ran ? Status::wrong : Status::incomplete, verdict);
  }
}

}  // namespace moebench
