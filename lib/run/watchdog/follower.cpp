#include "base/clock.hpp"
#include "run/watchdog/ending.hpp"
#include "run/watchdog/rendezvous.hpp"
#include "run/watchdog/roles.hpp"

namespace moebench::watch {
namespace {

void send_sighting(const Ward& ward, Channel& leader) {
  const Sighting seen = ward.sighting();
  leader.send(Kind::sighting, 0, {reinterpret_cast<const char*>(&seen), sizeof seen});
}

[[noreturn]] void halt(Ward& ward, Channel& leader) {
  send_sighting(ward, leader);
  ward.park();
  Ending ending(ward, [&] { leader.send(Kind::ping); });
  ending.settle();
  if (!ward.shares_run()) {
    if (const auto image = ending.load())
      leader.send(Kind::file, image->journal ? 1 : 0, image->bytes);
  }
  leader.send(Kind::settled);
  // A rank that left now would have the launcher cut the leader's output off.
  while (const auto message = leader.await(3 * ward.patience())) {
    if (message->kind == Kind::leave) break;
  }
  ward.release();
}

}  // namespace

bool follow(Ward& ward, const std::string& invitation) {
  Channel leader = accept_invitation(invitation, ward.rank());
  if (leader.open()) send_sighting(ward, leader);
  double heard = now_seconds();
  // When a message went out that the leader must answer; 0 if none is open.
  double asked = 0;
  bool alarmed = false;
  while (leader.open()) {
    ward.wait(leader.descriptor());
    if (ward.hushed()) ward.release();
    while (const auto message = leader.receive()) {
      heard = now_seconds();
      asked = 0;
      if (message->kind == Kind::ask) send_sighting(ward, leader);
      if (message->kind == Kind::halt) halt(ward, leader);
    }
    if (ward.done()) {
      send_sighting(ward, leader);
      _exit(0);
    }
    if (const auto& cause = ward.cause(); cause && !std::exchange(alarmed, true)) {
      leader.send(Kind::alarm, static_cast<int>(cause->reason), cause->detail);
      asked = now_seconds();
    }
    const double quiet = std::min(ward.idle_seconds(), now_seconds() - heard);
    if (asked == 0 && (quiet > ward.timeout_seconds() || (alarmed && now_seconds() - heard > 1))) {
      leader.send(Kind::ping);
      asked = now_seconds();
    }
    if (asked > 0 && now_seconds() - asked > 2 * ward.patience()) return true;
  }
  return false;
}

}  // namespace moebench::watch
