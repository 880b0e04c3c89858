#include "program.hpp"

int main(int argc, char** argv) {
  return static_cast<int>(
      moebench::guarded([&] { return moebench::run_program({argv, argv + argc}); }));
}
