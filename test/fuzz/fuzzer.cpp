// libFuzzer's entry points. It passes over flags with two dashes, which leaves those to us.
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>

#include "targets.hpp"

namespace {

const moebench::fuzz::Target* chosen = nullptr;
const char* scratch = nullptr;

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const std::string_view word : std::span(*argv, *argc)) {
    if (word.starts_with("--scratch=")) scratch = &word[word.find('=') + 1];
    for (const auto& target : moebench::fuzz::targets()) {
      if (word == fmt::format("--target={}", target.name)) chosen = &target;
    }
  }
  if (chosen != nullptr && scratch != nullptr) return 0;
  fmt::print(stderr, "give --scratch=DIR and --target=NAME; the targets and their seeds are:\n");
  for (const auto& target : moebench::fuzz::targets())
    fmt::print("{} {}\n", target.name, target.seeds);
  std::exit(2);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  moebench::fuzz::accepts(*chosen, {reinterpret_cast<const char*>(data), size}, scratch);
  return 0;
}
