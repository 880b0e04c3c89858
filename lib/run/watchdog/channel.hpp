#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace moebench::watch {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

enum class Kind : std::uint8_t {
  // From a rank to its watchdog.
  lead,    ///< Answered with the contact. The number is the rank count.
  follow,  ///< The number is the rank, and the text the contact.
  keep,    ///< The run's folder, or empty. The number says whether rank 0 sees the same.
  failed,
  done,
  // From a follower to the leader.
  hello,  ///< The rank and the contact's secret.
  alarm,  ///< A Reason and its detail.
  state,
  file,  ///< The number says whether it is a journal.
  saved,
  // From the leader to its followers.
  ask,
  halt,
  leave,
  // Either way: a follower's is answered with the leader's.
  ping,
};

struct Message {
  Kind kind = Kind::ping;
  std::int32_t number = 0;
  std::string text;
};

/// Whole messages over a stream socket. Any failure closes it, and nothing throws.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  bool open() const { return static_cast<bool>(socket_); }
  int descriptor() const { return socket_.get(); }
  void close() { socket_ = Descriptor(); }

  /// Blocks while the other side is slow to read, though not for ever.
  void send(Kind kind, std::int32_t number = 0, std::string_view text = {});
  /// The next message if all of it has come. One longer than `limit` closes the channel.
  std::optional<Message> receive(std::size_t limit = SIZE_MAX);
  /// Waits that long for the next message.
  std::optional<Message> await(double seconds, std::size_t limit = SIZE_MAX);

 private:
  Descriptor socket_;
  std::string inbox_;
};

/// Whether the descriptor became ready for `events` (POLLIN, POLLOUT) in time.
bool wait_for(int descriptor, short events, double seconds);

}  // namespace moebench::watch
