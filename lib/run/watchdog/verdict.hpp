#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/heartbeat.hpp"
#include "base/names.hpp"

namespace moebench::watch {

enum class Condition {
  busy,
  asleep,       ///< It uses no CPU, unlike a rank that waits in MPI.
  done,         ///< It has left MPI in good order.
  unreachable,  ///< Its watchdog never reached rank 0's, so nothing is known.
  stopped,      ///< By SIGSTOP or a debugger.
  unstarted,    ///< The launcher made its process, but moebench is not running in it.
  silent,       ///< Its watchdog does not answer.
  dead,
};

/// What is known of a rank. It travels as bytes.
struct RankState {
  int rank = 0;
  Condition condition = Condition::unreachable;
  double idle_seconds = 0;
  /// Whether `position` is known.
  bool position_known = false;
  Position position;
  std::array<char, 65> host{};
};

enum class Reason { hang, signal, failure, death };

inline constexpr auto reason_names = std::to_array<Name<Reason>>({{Reason::hang, "hang"},
                                                                  {Reason::signal, "signal"},
                                                                  {Reason::failure, "failure"},
                                                                  {Reason::death, "death"}});

/// Why a run ends early.
struct Cause {
  Reason reason = Reason::hang;
  /// The rank that noticed.
  int rank = 0;
  /// The signal's name, or the error.
  std::string detail;
};

/// Ranks of which nothing is known yet.
std::vector<RankState> unknown_ranks(int count);

/// How much longer the run may stand still; at or below 0 it has hung.
double seconds_left(std::span<const RankState> states, double timeout_seconds);

/// The one message of a run that ends early: the cause, the case, the phase and the ranks to look
/// at. `states` are in the order of their ranks.
std::string explain(const Cause& cause, std::span<const RankState> states, double timeout_seconds);

}  // namespace moebench::watch
