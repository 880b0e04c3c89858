#include <climits>
#include <vector>

#include "support/fixtures.hpp"

// A sanitizer that only printed its findings would leave every test passing.
namespace moebench::test {
namespace {

bool built_with(std::string_view name) {
  return std::string_view(MOEBENCH_SANITIZERS).find(name) != std::string_view::npos;
}

TEST(SanitizersDeathTest, UndefinedBehaviourEndsAProgram) {
  if (!built_with("undefined")) GTEST_SKIP() << "this build has no UndefinedBehaviorSanitizer";
  volatile int number = INT_MAX;
  EXPECT_DEATH(number = number + 1, "signed integer overflow");
}

TEST(SanitizersDeathTest, AnOverrunEndsAProgram) {
  if (!built_with("address")) GTEST_SKIP() << "this build has no AddressSanitizer";
  std::vector<char> bytes(4);
  volatile char* end = bytes.data() + bytes.size();
  EXPECT_DEATH(*end = 1, "heap-buffer-overflow");
}

}  // namespace
}  // namespace moebench::test
