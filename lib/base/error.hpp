#pragma once

#include <fmt/core.h>

#include <exception>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

namespace moebench {

enum class ExitStatus { success = 0, verdict_failed = 1, bad_input = 2, unfinished = 3 };

/// A failure the user is told about. Its message names the cause and the fix.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

/// Bad usage or input.
class InputError : public Error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : Error(ExitStatus::bad_input, fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The run cannot finish.
class RunError : public Error {
 public:
  template <class... Args>
  explicit RunError(fmt::format_string<Args...> format, Args&&... args)
      : Error(ExitStatus::unfinished, fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The failure in the user's words.
std::string describe_failure(const std::exception& failure);

/// Prints the one line that a failure gets, and returns its exit status.
ExitStatus print_failure(const std::exception& failure, const std::string& where = "");

/// The status of `action`, or of the failure that it throws, which is printed.
ExitStatus guarded(const std::function<ExitStatus()>& action);

}  // namespace moebench
