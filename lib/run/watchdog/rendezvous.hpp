#pragma once

#include <map>
#include <string>
#include <vector>

#include "run/watchdog/channel.hpp"

namespace moebench::watch {

/// The port closes when all have joined, or else after this time.
inline constexpr double joining_seconds = 60;

/// A watchdog that has shown the secret and heard the answer.
struct Follower {
  Channel channel;
  int rank = 0;
};

/// Where rank 0's watchdog waits for the others.
class Listener {
 public:
  /// How many callers without the secret may wait, besides one for each rank.
  static constexpr std::size_t spare_places = 16;

  /// Unless `other_hosts`, only this host can reach it.
  Listener(int ranks, bool other_hosts);

  bool open() const { return static_cast<bool>(socket_); }
  /// Readable when admit() has work.
  int descriptor() const { return events_.get(); }
  /// A secret, the port and this host's addresses. It travels to the ranks through MPI.
  const std::string& contact() const { return contact_; }
  /// Deals with callers without waiting for any, and returns those that have now joined.
  std::vector<Follower> admit();
  void close();

 private:
  void accept_one();
  /// Hangs up on the oldest caller that has not shown the secret; false if there is none.
  bool drop_stranger();
  /// Whether the caller has now joined.
  bool greet(Follower& caller) const;

  int ranks_;
  Descriptor socket_;
  Descriptor events_;
  std::string secret_;
  std::string contact_;
  /// Numbered from 1 as they came. The rank of each is 0 until it has shown the secret.
  std::map<std::uint64_t, Follower> callers_;
  std::uint64_t calls_ = 0;
};

/// The contact as ranks on the listener's own host should use it.
std::string through_loopback(const std::string& contact);

/// A closed channel if no address of the contact answered.
Channel connect_to_leader(const std::string& contact, int rank);

}  // namespace moebench::watch
