#pragma once

#include <filesystem>
#include <span>
#include <string_view>

namespace moebench::fuzz {

/// A parser, fed arbitrary bytes. It may refuse them with an InputError. Any other exception is a
/// fault, and so is how a broken promise of its result is told.
struct Target {
  std::string_view name;
  /// A folder of valid inputs, below the project's root.
  std::string_view seeds;
  /// `folder` is for the files that it needs.
  void (*run)(std::string_view bytes, const std::filesystem::path& folder);
};

std::span<const Target> targets();

/// Whether the target took the bytes.
bool accepts(const Target& target, std::string_view bytes, const std::filesystem::path& folder);

}  // namespace moebench::fuzz
