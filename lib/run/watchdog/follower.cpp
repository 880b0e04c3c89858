#include <future>
#include <thread>

#include "base/clock.hpp"
#include "run/watchdog/rendezvous.hpp"
#include "run/watchdog/roles.hpp"
#include "run/watchdog/run_saver.hpp"

namespace moebench::watch {
namespace {

void send_state(const RankMonitor& monitor, Channel& leader) {
  const RankState seen = monitor.rank_state();
  leader.send(Kind::state, 0, {reinterpret_cast<const char*>(&seen), sizeof seen});
}

[[noreturn]] void halt(RankMonitor& monitor, Channel& leader) {
  send_state(monitor, leader);
  monitor.suspend();
  RunSaver saver(monitor, [&] { leader.send(Kind::ping); });
  saver.write_rank_file();
  if (!monitor.shares_run()) {
    if (const auto image = saver.load())
      leader.send(Kind::file, image->journal ? 1 : 0, image->bytes);
  }
  leader.send(Kind::saved);
  // A rank that left now would have the launcher cut the leader's output off.
  while (const auto message = leader.await(3 * monitor.reply_seconds())) {
    if (message->kind == Kind::leave) break;
  }
  monitor.end_rank();
}

/// The leader may be swamped, or a route not yet up. Attempts can take long behind a firewall, so
/// the rank is watched during all but the first.
Channel join_leader(RankMonitor& monitor, const std::string& contact) {
  const double end = now_seconds() + joining_seconds;
  Channel leader = connect_to_leader(contact, monitor.rank());
  while (!leader.open() && now_seconds() < end) {
    std::future<Channel> attempt = std::async(std::launch::async, [&, rank = monitor.rank()] {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      return connect_to_leader(contact, rank);
    });
    for (; attempt.wait_for(std::chrono::seconds(0)) != std::future_status::ready; monitor.wait())
      judge_alone(monitor);
    leader = attempt.get();
  }
  return leader;
}

}  // namespace

bool follow(RankMonitor& monitor, const std::string& contact) {
  Channel leader = join_leader(monitor, contact);
  if (leader.open()) send_state(monitor, leader);
  double heard = now_seconds();
  // When a message went out that the leader must answer; 0 if none is open.
  double asked = 0;
  bool alarmed = false;
  while (leader.open()) {
    monitor.wait(leader.descriptor());
    while (const auto message = leader.receive()) {
      heard = now_seconds();
      asked = 0;
      if (message->kind == Kind::ask) send_state(monitor, leader);
      if (message->kind == Kind::halt) halt(monitor, leader);
    }
    if (monitor.done()) {
      send_state(monitor, leader);
      _exit(0);
    }
    if (const auto& cause = monitor.cause(); cause && !std::exchange(alarmed, true)) {
      leader.send(Kind::alarm, static_cast<int>(cause->reason), cause->detail);
      asked = now_seconds();
    }
    const double quiet = std::min(monitor.idle_seconds(), now_seconds() - heard);
    if (asked == 0 &&
        (quiet > monitor.timeout_seconds() || (alarmed && now_seconds() - heard > 1))) {
      leader.send(Kind::ping);
      asked = now_seconds();
    }
    if (asked > 0 && now_seconds() - asked > 2 * monitor.reply_seconds()) return true;
  }
  return false;
}

}  // namespace moebench::watch
