#include "run/watchdog/rendezvous.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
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

void announce(const Descriptor& events, int descriptor, std::uint64_t number) {
  epoll_event event{EPOLLIN, {.u64 = number}};
  epoll_ctl(events.get(), EPOLL_CTL_ADD, descriptor, &event);
}

}  // namespace

Listener::Listener(int ranks, bool other_hosts)
    : ranks_(ranks), events_(epoll_create1(EPOLL_CLOEXEC)) {
  if (other_hosts) socket_ = open_socket("::", "0", true);
  if (!socket_) socket_ = open_socket(other_hosts ? "0.0.0.0" : loopback, "0", true);
  if (!socket_) return;
  announce(events_, socket_.get(), 0);
  std::random_device random;
  for (int i = 0; i < 4; ++i) secret_ += fmt::format("{:08x}", random());
  contact_ = fmt::format("{} {} {}", secret_, port_of(socket_),
                         other_hosts ? join(own_addresses(), " ") : loopback);
}

std::vector<Follower> Listener::admit() {
  std::vector<Follower> joined;
  std::array<epoll_event, 256> ready{};
  const int count = epoll_wait(events_.get(), ready.data(), ready.size(), 0);
  for (int i = 0; i < count; ++i) {
    const std::uint64_t number = ready[i].data.u64;
    if (number == 0) accept_one();
    const auto entry = callers_.find(number);
    if (entry == callers_.end()) continue;
    Follower& caller = entry->second;
    if (greet(caller)) {
      epoll_ctl(events_.get(), EPOLL_CTL_DEL, caller.channel.descriptor(), nullptr);
      joined.push_back(std::exchange(caller, {}));
    }
    if (!caller.channel.open()) callers_.erase(entry);
  }
  return joined;
}

void Listener::close() {
  socket_ = Descriptor();
  callers_.clear();
}

void Listener::accept_one() {
  const int accepted = accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC);
  if (accepted < 0) {
    // Out of descriptors, the socket would stay ready for ever.
    if ((errno == EMFILE || errno == ENFILE) && !drop_stranger()) close();
    return;
  }
  Channel caller{Descriptor(accepted)};
  if (callers_.size() >= spare_places + static_cast<std::size_t>(ranks_)) drop_stranger();
  announce(events_, caller.descriptor(), ++calls_);
  callers_[calls_] = {std::move(caller)};
}

bool Listener::drop_stranger() {
  const auto oldest =
      std::ranges::find(callers_, 0, [](const auto& entry) { return entry.second.rank; });
  if (oldest == callers_.end()) return false;
  callers_.erase(oldest);
  return true;
}

// A caller that gave up before the answer will call again, so it has joined only once it replies.
bool Listener::greet(Follower& caller) const {
  const auto message = caller.channel.receive(secret_.size());
  if (!message) return false;
  if (caller.rank > 0) return true;
  if (message->kind == Kind::hello && message->text == secret_ && message->number > 0 &&
      message->number < ranks_) {
    caller.rank = message->number;
    caller.channel.send(Kind::ping);
  } else {
    caller.channel.close();
  }
  return false;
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
    if (!channel.await(10, 0)) continue;
    channel.send(Kind::ping);
    return channel;
  }
  return {};
}

}  // namespace moebench::watch
