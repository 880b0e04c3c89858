#pragma once

#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/clock.hpp"
#include "run/launch/launcher.hpp"
#include "run/watchdog/channel.hpp"
#include "run/watchdog/host.hpp"
#include "run/watchdog/verdict.hpp"

namespace moebench::watch {

/// The memory that a rank shares with its watchdog.
struct SharedState {
  Heartbeat heartbeat;
  /// Set once the rank waits for leave to exit, and so writes no more.
  std::atomic<bool> suspended = false;
  /// The run's exit status, once all is said. If it is not 0, a launcher answers the first rank's
  /// exit by killing the others, which is no news.
  std::atomic<int> status = 0;
};

/// What a watchdog gets from its rank.
struct RankHandle {
  pid_t process = 0;
  const SharedState* shared = nullptr;
  Channel channel;
  /// Closing it makes a suspended rank exit.
  Descriptor exit_pipe;
  double timeout_seconds = 0;
  std::function<void(const std::filesystem::path& run)> write_tables;
};

/// A rank as its own watchdog sees it.
class RankMonitor {
 public:
  explicit RankMonitor(RankHandle handle);

  /// Sleeps until the rank or `descriptor` has news, or it is time to look at the rank again.
  /// Ends the rank if another watchdog of this host has reported for all.
  void wait(int descriptor = -1);
  RankState rank_state() const;
  double idle_seconds() const { return idle_seconds_; }
  /// Set once the rank has failed, died or been signalled.
  const std::optional<Cause>& cause() const { return cause_; }
  /// Whether the rank has finished in good order.
  bool done() const { return done_; }
  /// The rank's `lead` or `follow`, once.
  std::optional<Message> take_role() { return std::exchange(role_, std::nullopt); }
  void answer(std::string_view text) { handle_.channel.send(Kind::lead, 0, text); }

  int rank() const { return rank_; }
  double timeout_seconds() const { return handle_.timeout_seconds; }
  /// How long another watchdog may take to answer.
  double reply_seconds() const;
  /// Empty unless the run has results without tables.
  const std::filesystem::path& run() const { return run_; }
  /// The id of the journal that the rank started there.
  std::uint64_t journal() const { return journal_; }
  bool shares_run() const { return shares_run_; }
  void write_tables() const { handle_.write_tables(run_); }
  pid_t process() const { return handle_.process; }

  /// Stops the rank where it is, without letting it exit.
  void suspend();
  /// Has the rank exit with status 3, or kills it, clears up and exits too.
  [[noreturn]] void end_rank();

 private:
  void read_messages();
  void read_signals();
  void check_progress();
  void signal_rank(int signal) const;
  bool alive() const { return handle_.channel.open(); }

  RankHandle handle_;
  Descriptor signals_;
  Segments segments_;
  int rank_ = current_launcher().task;
  std::optional<Message> role_;
  std::optional<Cause> cause_;
  std::filesystem::path run_;
  std::uint64_t journal_ = 0;
  bool shares_run_ = true;
  bool done_ = false;
  bool host_reported_ = false;
  std::uint64_t beats_ = 0;
  double checked_ = now_seconds();
  double idle_seconds_ = 0;
  /// As of the last progress.
  std::optional<ProcessState> baseline_;
};

/// The signals that a watchdog reads instead of handling. They must be blocked before it is forked.
sigset_t watched_signals();

}  // namespace moebench::watch
