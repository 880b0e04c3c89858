#include "topology/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "topology/nics.hpp"

namespace moebench {
namespace {

/// Sysfs would describe the namespace in which it was mounted, which need not be this process's.
template <class Answer>
bool ask_driver(const std::string& interface, Answer& answer) {
  const int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (handle < 0) return false;
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&answer);
  const bool answered = ioctl(handle, SIOCETHTOOL, &request) == 0;
  close(handle);
  return answered;
}

Interface described(std::string name, std::uint32_t address) {
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  const bool on_pci = ask_driver(name, driver) && std::ranges::count(driver.bus_info, ':') > 0;
  ethtool_cmd link{.cmd = ETHTOOL_GSET};
  const auto megabits = ask_driver(name, link) ? static_cast<int>(ethtool_cmd_speed(&link)) : 0;
  return {std::move(name), address, std::max(megabits, 0) * 1e6 / 8,
          !on_pci || is_paravirtual(driver.driver)};
}

}  // namespace

std::vector<Interface> read_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || one->ifa_addr->sa_family != AF_INET ||
        (one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
      continue;
    const auto* address = reinterpret_cast<const sockaddr_in*>(one->ifa_addr);
    interfaces.push_back(described(one->ifa_name, ntohl(address->sin_addr.s_addr)));
  }
  return interfaces;
}

}  // namespace moebench
