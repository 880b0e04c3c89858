#include "gpu_checks.hpp"

#include "series/metal/self_test.hpp"
#include "series/metal/startup.hpp"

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

void record_startup(const std::string& program, RankRecord& record) {
  try {
    const metal::Startup startup = metal::measure_startup({program});
    record.environment["library"] = startup.library;
    for (const auto& [name, seconds] : {std::pair{"cold_compile_s", startup.cold_compile_s},
                                        {"cold_pipelines_s", startup.cold_pipelines_s},
                                        {"cold_first_call_s", startup.cold_first_call_s},
                                        {"warm_compile_s", startup.warm_compile_s},
                                        {"warm_pipelines_s", startup.warm_pipelines_s},
                                        {"warm_first_call_s", startup.warm_first_call_s}}) {
      record.environment[name] = fmt::format("{}", seconds);
    }
  } catch (const RunError& error) {
    add_failure(record, "startup", Status::incomplete, error.what());
  }
}

}  // namespace

void record_gpu_checks(metal::Device& gpu, const std::string& program, RankRecord& record) {
  record_startup(program, record);
  for (const auto& [loading, name] : metal::loading_names) {
    const std::string test = fmt::format("tests_{}", name);
    const std::string verdict = metal::self_test(gpu, loading);
    record.environment[test] = verdict;
    if (!verdict.starts_with("FAILED")) continue;
    const bool ran = !verdict.starts_with(metal::failed_to_run);
    add_failure(record, test, ran ? Status::wrong : Status::incomplete, verdict);
  }
}

}  // namespace moebench
