#pragma once

#include <string>

#include "run/watchdog/channel.hpp"

namespace moebench::watch {

/// Where rank 0's watchdog waits for the others.
class Listener {
 public:
  /// Unless `other_hosts`, only this host can reach it.
  explicit Listener(bool other_hosts);

  /// -1 if no port could be opened.
  int descriptor() const { return socket_.get(); }
  /// A secret, the port and this host's addresses. It travels to the ranks through MPI.
  const std::string& contact() const { return contact_; }
  /// A caller, or a closed channel if none is waiting.
  Channel accept() const;
  /// Whether a caller's first message has the secret.
  bool admits(const Message& hello) const;
  void close() { socket_ = Descriptor(); }

 private:
  Descriptor socket_;
  std::string secret_;
  std::string contact_;
};

/// The contact as ranks on the listener's own host should use it.
std::string through_loopback(const std::string& contact);

/// A closed channel if no address of the contact answered.
Channel connect_to_leader(const std::string& contact, int rank);

}  // namespace moebench::watch
