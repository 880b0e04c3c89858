#pragma once

#include <span>
#include <string>

namespace moebench {

/// Which of two ways is faster at some count; no name if they cannot be told apart.
struct Winner {
  std::size_t count = 0;
  std::string name;
};

/// Says who wins where, and between which counts that changes. The counts ascend, and are of the
/// `noun`, such as "token". There is at least one.
std::string describe_crossover(std::span<const Winner> winners, const std::string& noun);

}  // namespace moebench
