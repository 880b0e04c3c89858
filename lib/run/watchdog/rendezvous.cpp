#include "run/watchdog/rendezvous.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <random>
#include <vector>

#include "base/strings.hpp"

namespace moebench::watch {
namespace {

constexpr const char* loopback = "127.0.0.1";
constexpr int socket_type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

/// Those that another host might reach.
std::vector<std::string> own_addresses() {
  std::vector<std::string> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* one = list; one != nullptr; one = one->ifa_next) {
    if (one->ifa_addr == nullptr || (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    std::array<char, NI_MAXHOST> text{};
    const bool internet =
        one->ifa_addr->sa_family == AF_INET || one->ifa_addr->sa_family == AF_INET6;
    if (internet && getnameinfo(one->ifa_addr, sizeof(sockaddr_in6), text.data(), text.size(),
                                nullptr, 0, NI_NUMERICHOST) == 0) {
      if (!std::string_view(text.data()).starts_with("fe80")) addresses.emplace_back(text.data());
    }
  }
  freeifaddrs(list);
  return addresses;
}

/// A socket that listens on the address, or one that is connected to it.
Descriptor open_socket(const std::string& address, const std::string& port, bool listening) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), port.c_str(), &hints, &found) != 0) return Descriptor();
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  Descriptor socket(::socket(found->ai_family, socket_type, 0));
  if (socket.get() < 0) return socket;
  const int yes = 1, no = 0;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  if (listening) {
    setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    const bool bound = bind(socket.get(), found->ai_addr, found->ai_addrlen) == 0;
    return bound && listen(socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Descriptor();
  }
  // Long enough for one repeat of a request that a full backlog dropped.
  constexpr double connect_seconds = 2.5;
  const bool connected = connect(socket.get(), found->ai_addr, found->ai_addrlen) == 0 ||
                         (errno == EINPROGRESS && wait_for(socket.get(), POLLOUT, connect_seconds));
  return connected ? std::move(socket) : Descriptor();
}

std::string port_of(const Descriptor& socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  std::array<char, NI_MAXSERV> port{};
  auto* plain = reinterpret_cast<sockaddr*>(&address);
  if (getsockname(socket.get(), plain, &size) == 0)
    getnameinfo(plain, size, nullptr, 0, port.data(), port.size(), NI_NUMERICSERV);
  return port.data();
}

/// The longest start that `address` shares with one of `own`: a guess at a common network.
std::ptrdiff_t likeness(const std::string& address, const std::vector<std::string>& own) {
  std::ptrdiff_t best = 0;
  for (const std::string& one : own)
    best = std::max(best, std::ranges::mismatch(address, one).in1 - address.begin());
  return best;
}

}  // namespace

Listener::Listener(bool other_hosts) {
  if (other_hosts) socket_ = open_socket("::", "0", true);
  if (!socket_) socket_ = open_socket(other_hosts ? "0.0.0.0" : loopback, "0", true);
  if (!socket_) return;
  std::random_device random;
  for (int i = 0; i < 4; ++i) secret_ += fmt::format("{:08x}", random());
  contact_ = fmt::format("{} {} {}", secret_, port_of(socket_),
                         other_hosts ? join(own_addresses(), " ") : loopback);
}

Channel Listener::accept() const {
  return Channel(Descriptor(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

bool Listener::admits(const Message& hello) const {
  return hello.kind == Kind::hello && hello.text == secret_;
}

std::string through_loopback(const std::string& contact) {
  const auto words = split(contact, ' ');
  return words.size() < 2 ? "" : fmt::format("{} {} {}", words[0], words[1], loopback);
}

Channel connect_to_leader(const std::string& contact, int rank) {
  const auto words = split(contact, ' ');
  if (words.size() < 3) return {};
  const auto own = own_addresses();
  std::vector<std::string> addresses(words.begin() + 2, words.end());
  // A container bridge has the same address on every host.
  std::erase_if(addresses, [&](const auto& one) { return std::ranges::count(own, one) > 0; });
  std::ranges::stable_sort(addresses, std::greater(),
                           [&](const std::string& one) { return likeness(one, own); });
  for (const std::string& address : addresses) {
    Channel channel(open_socket(address, words[1], false));
    channel.send(Kind::hello, rank, words[0]);
    if (channel.await(10, 0)) return channel;
  }
  return {};
}

}  // namespace moebench::watch
