#include "run/watchdog/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/clock.hpp"

namespace moebench::watch {
namespace {

struct Header {
  std::uint64_t length;
  std::int32_t number;
  std::uint32_t kind;
};

/// For any byte to be taken: the leader may be reading thousands of files at once.
constexpr double send_timeout_seconds = 30;

}  // namespace

bool wait_for(int descriptor, short events, double seconds) {
  for (const double end = now_seconds() + seconds;;) {
    pollfd wanted{descriptor, events, 0};
    const int ready = poll(&wanted, 1, static_cast<int>(1e3 * std::max(end - now_seconds(), 0.0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

void Channel::send(Kind kind, std::int32_t number, std::string_view text) {
  const Header header{text.size(), number, static_cast<std::uint32_t>(kind)};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += text;
  for (std::string_view rest = bytes; open() && !rest.empty();) {
    const ssize_t sent =
        ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(sent));
    } else if (errno != EAGAIN && errno != EINTR) {
      // What the other side sent before it went can still be read.
      return;
    } else if (!wait_for(descriptor(), POLLOUT, send_timeout_seconds)) {
      close();
    }
  }
}

std::optional<Message> Channel::receive(std::size_t limit) {
  while (open()) {
    Header header{};
    const bool headed = inbox_.size() >= sizeof header;
    if (headed) std::memcpy(&header, inbox_.data(), sizeof header);
    if (header.length > limit) break;
    if (headed && inbox_.size() - sizeof header == header.length) {
      inbox_.erase(0, sizeof header);
      return Message{static_cast<Kind>(header.kind), header.number, std::exchange(inbox_, {})};
    }
    // Never past this message, so that poll() still announces the next.
    std::array<char, 65536> chunk;
    const std::size_t missing = sizeof header + header.length - inbox_.size();
    const ssize_t got =
        recv(descriptor(), chunk.data(), std::min(missing, chunk.size()), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    if (got <= 0) break;
    inbox_.append(chunk.data(), static_cast<std::size_t>(got));
  }
  close();
  return std::nullopt;
}

std::optional<Message> Channel::await(double seconds, std::size_t limit) {
  const double end = now_seconds() + seconds;
  while (open() && wait_for(descriptor(), POLLIN, end - now_seconds())) {
    if (auto message = receive(limit)) return message;
  }
  return std::nullopt;
}

}  // namespace moebench::watch
