#include <iostream>

#include "cases.hpp"
#include "gpu.hpp"

// Runs the cases whose names begin with the argument, or all of them.
int main(int argc, char** argv) {
  using namespace moebench::testing;
  return run_on_gpu([&] {
    int ran = 0;
    int failed = 0;
    for (const Case& test : cases()) {
      if (argc > 1 && !test.name.starts_with(argv[1])) continue;
      ++ran;
      try {
        test.run();
        std::cout << "ok " << test.name << '\n' << std::flush;
      } catch (const Wrong& wrong) {
        std::cout << "WRONG " << test.name << ": " << wrong.what() << '\n' << std::flush;
        ++failed;
      }
    }
    require(ran > 0, "no case has such a name");
    return failed == 0 ? 0 : 1;
  });
}
