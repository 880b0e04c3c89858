#include "base/error.hpp"

#include <cstdio>

#include "base/printable.hpp"

namespace moebench {

std::string describe_failure(const std::exception& failure) {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&failure) != nullptr;
  return no_memory ? "out of memory; use a smaller size" : printable(failure.what());
}

ExitStatus print_failure(const std::exception& failure, const std::string& where) {
  std::fprintf(stderr, "moebench: %s%s\n", where.c_str(), describe_failure(failure).c_str());
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error != nullptr ? error->status() : ExitStatus::unfinished;
}

ExitStatus guarded(const std::function<ExitStatus()>& action) {
  try {
    const ExitStatus status = action();
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::clearerr(stdout);
    print_failure(RunError("cannot write the results to the standard output; is the disk full?"));
    return status == ExitStatus::success ? ExitStatus::unfinished : status;
  } catch (const std::exception& failure) {
    return print_failure(failure);
  }
}

}  // namespace moebench
