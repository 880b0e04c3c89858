#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace moebench {

/// What a rank is doing, in the order in which a run passes through them.
enum class Phase {
  starting_mpi,
  starting,
  planning,
  opening,
  teaming,
  probing,
  allocating,
  preparing,
  lining_up,
  running,
  closing_sample,
  checking,
  comparing,
  freeing,
  recording,
  resting,
  storing,
  gathering,
  reporting,
  awaiting_report,
  closing,
  finalizing,
};

/// Where a rank is. Ranks of one team pass the same stages and steps, so the lowest is behind.
struct Position {
  std::uint64_t stage = 0;
  std::uint64_t step = 0;
  int team = 0;
  Phase phase = Phase::starting_mpi;
  /// The case or experiment, ended by a zero; empty outside one.
  std::array<char, 256> subject{};
};

/// A rank's signs of life. One thread writes them with plain stores, and a watchdog reads them from
/// shared memory.
class Heartbeat {
 public:
  /// Starts a stage that all ranks pass. Steps are compared only within a `team`.
  void begin(Phase phase, std::string_view subject = {}, int team = 0) {
    ++position_.stage;
    position_.step = 0;
    position_.team = team;
    name(subject);
    enter(phase);
  }
  /// Takes a step that the whole team takes.
  void enter(Phase phase) {
    ++position_.step;
    position_.phase = phase;
    beat();
  }
  void name(std::string_view subject) {
    position_.subject[subject.copy(position_.subject.data(), position_.subject.size() - 1)] = 0;
  }
  /// Progress within a step.
  void beat() { beats_.store(beats() + 1, std::memory_order_release); }

  std::uint64_t beats() const { return beats_.load(std::memory_order_acquire); }
  /// It can be torn while the rank moves, so it serves for messages only.
  Position position() const { return position_; }

 private:
  std::atomic<std::uint64_t> beats_ = 0;
  Position position_;
};

}  // namespace moebench
