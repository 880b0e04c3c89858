#include "base/mpi/hosts.hpp"

#include <sys/utsname.h>

#include "base/system_files.hpp"

namespace moebench {
namespace {

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

}  // namespace

std::string machine_identity() {
  static const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  return boot.empty() ? host_name() : boot;
}

std::string host_identity() { return machine_identity() + " " + host_name(); }

}  // namespace moebench
