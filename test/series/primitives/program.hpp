#pragma once

#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {

inline Outcome run_metal(const Words& arguments) {
  return run_program(Words{MOEBENCH_METAL_PROGRAM} + arguments);
}

/// The message with which the program refuses the arguments.
inline std::string metal_refusal(const Words& arguments) {
  const Outcome outcome = run_metal(arguments);
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  return outcome.err;
}

}  // namespace moebench::test
