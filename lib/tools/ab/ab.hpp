#pragma once

#include <array>
#include <filesystem>
#include <regex>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/options.hpp"
#include "base/process.hpp"

namespace moebench {

inline constexpr std::array<const char*, 2> side_names{"base", "candidate"};

/// A figure that the programs print on stderr.
struct CaptureRule {
  std::string name;
  std::regex pattern;

  /// The first group of the first match, or without a group all of it; empty if no line matches.
  std::string find_in(std::string_view text) const;
};

/// What `moebench ab` was asked to do.
struct AbSetup {
  /// The base and the candidate, without the kernel's name.
  std::array<Process, 2> sides;
  std::vector<std::string> kernels;
  std::size_t rounds = 0;
  /// 0 leaves out the steady runs.
  std::size_t steady_ms = 0;
  int nice = 0;
  std::vector<CaptureRule> captures;
  /// Both are empty unless the candidate has profiles.
  std::filesystem::path profile_folder;
  std::string profile_variable;
};

std::vector<Option> ab_options();
/// Throws InputError. It starts nothing.
AbSetup read_ab_setup(const Arguments& arguments);

/// Splits at blanks, honouring quotes and backslashes as a shell does. Nothing is expanded. `what`
/// names the option in the InputError for a quote left open.
std::vector<std::string> split_words(std::string_view text, std::string_view what);

/// Compares two programs as ab_options() say, and prints each kernel's row when it is known.
ExitStatus run_ab(const Arguments& arguments);

}  // namespace moebench
