#include "core/failure.hpp"

#include <cstdio>

namespace moebench {

ExitStatus print_failure(const std::exception& failure, const std::string& where) {
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&failure) != nullptr;
  std::fprintf(stderr, "moebench: %s%s\n", where.c_str(),
               no_memory ? "out of memory; use a smaller size" : failure.what());
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error != nullptr ? error->status() : ExitStatus::unfinished;
}

ExitStatus guarded(const std::function<ExitStatus()>& action) {
  try {
    return action();
  } catch (const std::exception& failure) {
    return print_failure(failure);
  }
}

}  // namespace moebench
