#include "base/process.hpp"
#include "base/strings.hpp"
#include "topology/nvlink_status.hpp"

namespace moebench {

std::optional<std::string> live_nvlink_status(const std::string& program,
                                              std::chrono::milliseconds patience) {
  ProcessResult result =
      run_process({.words = {program, "nvlink", "--status"},
                   .timeout_seconds = std::chrono::duration<double>(patience).count()});
  if (!result.succeeded() || trim(result.out).empty()) return std::nullopt;
  return std::move(result.out);
}

}  // namespace moebench
