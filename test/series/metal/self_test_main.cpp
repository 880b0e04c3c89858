// Prints the self-test's verdict on the device that it is linked with, or serves as a probe.

#include "base/error.hpp"
#include "series/metal/self_test.hpp"

namespace moebench::metal {
namespace {

ExitStatus run(const std::vector<std::string>& words) {
  if (words.size() > 1 && words[1] == probe_word) return run_probe(words);
  const Found found = find_device();
  if (!found.device) throw InputError("{}", found.reason);
  fmt::print("{}\n", self_test(*found.device, Loading::runtime_msl));
  return ExitStatus::success;
}

}  // namespace
}  // namespace moebench::metal

int main(int argc, char** argv) {
  return static_cast<int>(
      moebench::guarded([&] { return moebench::metal::run({argv, argv + argc}); }));
}
