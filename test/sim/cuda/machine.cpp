#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "sim/cuda/runtime.hpp"

namespace moebench::sim {
namespace {

std::optional<long> whole_number(std::string_view text) {
  long value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) return std::nullopt;
  return value;
}

long number(const char* name, long fallback, long most) {
  const char* text = std::getenv(name);
  if (text == nullptr) return fallback;
  const std::optional<long> value = whole_number(text);
  if (value && *value <= most) return *value;
  // The caller is a C function that cannot throw, and a mistyped setting must not pass a test.
  std::fprintf(stderr, "%s is '%s'; give a whole number from 0 to %ld\n", name, text, most);
  std::_Exit(2);
}

std::string word(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// As in CUDA, the list ends at the first entry that names no GPU.
std::vector<int> visible_gpus(int gpus) {
  std::vector<int> visible;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    visible.resize(gpus);
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  for (std::string_view rest = list; !rest.empty();) {
    const std::size_t comma = rest.find(',');
    const std::optional<long> gpu = whole_number(rest.substr(0, comma));
    if (!gpu || *gpu >= gpus) break;
    visible.push_back(static_cast<int>(*gpu));
    rest.remove_prefix(comma == std::string_view::npos ? rest.size() : comma + 1);
  }
  return visible;
}

}  // namespace

Machine Machine::from_environment() {
  constexpr long plenty = 1'000'000'000;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);

  Machine machine;
  machine.gpus = static_cast<int>(number("MOEBENCH_SIM_GPUS", machine.gpus, 16));
  machine.visible = visible_gpus(machine.gpus);
  machine.multiprocessors =
      static_cast<int>(number("MOEBENCH_SIM_SMS", machine.multiprocessors, 1024));
  machine.memory_bytes = number("MOEBENCH_SIM_MEMORY_MIB", 1024, plenty) << 20U;
  machine.peer_access = number("MOEBENCH_SIM_PEER_ACCESS", 1, 1) != 0;
  machine.driver = static_cast<int>(number("MOEBENCH_SIM_DRIVER", machine.driver, plenty));
  machine.cuda_aware_mpi = number("MOEBENCH_SIM_CUDA_AWARE", 1, 1) != 0;
  machine.host = host.data();
  machine.laziness =
      std::chrono::milliseconds(number("MOEBENCH_SIM_LAZY_MS", machine.laziness.count(), plenty));
  machine.failing_call = word("MOEBENCH_SIM_FAIL");
  machine.fail_from = number("MOEBENCH_SIM_FAIL_FROM", machine.fail_from, plenty);
  machine.dropped_call = word("MOEBENCH_SIM_DROP");
  machine.domain = static_cast<int>(number("MOEBENCH_SIM_DOMAIN", 0, plenty));
  machine.multicast = number("MOEBENCH_SIM_MULTICAST", 0, 1) != 0;
  return machine;
}

}  // namespace moebench::sim
