#pragma once

#include <stdexcept>
#include <string>
#include <vector>

// These tests must build where only CUDA is installed, and so do without GoogleTest.

namespace moebench::testing {

struct Case {
  std::string name;
  void (*run)();
};

/// Every case of the program.
inline std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

inline bool add_case(const char* name, void (*run)()) {
  cases().push_back({name, run});
  return true;
}

/// A wrong result, as opposed to a failed call.
struct Wrong : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const std::string& what) {
  if (!holds) throw Wrong(what);
}

template <class T>
void require_equal(const std::vector<T>& found, const std::vector<T>& expected,
                   const std::string& what) {
  require(found.size() == expected.size(), what + ": the sizes differ");
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] == expected[i]) continue;
    throw Wrong(what + ": item " + std::to_string(i) + " is " +
                std::to_string(static_cast<long long>(found[i])) + ", not " +
                std::to_string(static_cast<long long>(expected[i])));
  }
}

}  // namespace moebench::testing

#define KERNEL_CASE(name)                                               \
  void name();                                                          \
  const bool name##_added = ::moebench::testing::add_case(#name, name); \
  void name()
