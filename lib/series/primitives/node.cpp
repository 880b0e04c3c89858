#include "series/primitives/node.hpp"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/units.hpp"
#include "base/version.hpp"
#include "kernels/cpu/targets.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

/// The value of the first "name<separator>value" line, without quotes.
std::string value_in(std::string_view text, std::string_view name, char separator) {
  for (const std::string& line : split(text, '\n')) {
    const std::size_t at = line.find(separator);
    if (at == std::string::npos || trim(line.substr(0, at)) != name) continue;
    std::string value(trim(line.substr(at + 1)));
    std::erase(value, '"');
    return value;
  }
  return "";
}

#ifdef __APPLE__

std::string system_text(const char* name) {
  std::array<char, 256> text{};
  std::size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "";
}

std::string chip_name() { return system_text("machdep.cpu.brand_string"); }
std::string os_name() { return system_text("kern.osproductversion"); }

#else

std::string system_text(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string chip_name() { return chip_in_cpuinfo(system_text("/proc/cpuinfo")); }
std::string os_name() { return value_in(system_text("/etc/os-release"), "PRETTY_NAME", '='); }

#endif

}  // namespace

std::string chip_in_cpuinfo(std::string_view cpuinfo) {
  for (const char* name : {"model name", "Model", "cpu"}) {
    if (std::string chip = value_in(cpuinfo, name, ':'); !chip.empty()) return chip;
  }
  const std::string part = value_in(cpuinfo, "CPU part", ':');
  if (part.empty()) return "";
  return fmt::format("Arm implementer {} part {}", value_in(cpuinfo, "CPU implementer", ':'), part);
}

std::size_t usable_threads() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

Texts describe_node() {
  utsname system{};
  uname(&system);
  const std::string kernel = fmt::format("{} {}", system.sysname, system.release);
  const std::string os = os_name();
  std::string chip = chip_name();
  if (chip.empty()) chip = system.machine;
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return {{keys::moebench, program_version()},
          {keys::compiler, compiler_version()},
          {keys::simd, cpu::simd_target()},
          {keys::host, system.nodename},
          {keys::os, os.empty() ? kernel : os},
          {keys::os_kernel, fmt::format("{} {}", kernel, system.machine)},
          {keys::chip, chip},
          {keys::mem_bytes, std::to_string(memory)},
          {keys::machine, fmt::format("{}, {}, {}", chip, counted(usable_threads(), "thread"),
                                      format_bytes(memory))}};
}

}  // namespace moebench
