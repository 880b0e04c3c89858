#pragma once

#include "record/recovery.hpp"
#include "run/watchdog/ward.hpp"

namespace moebench::watch {

/// The steps by which a watchdog saves a run that ends early. The file system may be what hangs, so
/// each is given up once it stands still, and the rest with it.
class Ending {
 public:
  /// `meanwhile` is called about once a second while a step takes long.
  Ending(Ward& ward, std::function<void()> meanwhile)
      : ward_(ward), meanwhile_(std::move(meanwhile)) {}

  /// Prints the run's one message.
  void announce(const std::string& message) const;
  /// Turns the parked rank's journal into its rank file, with `notes` in its environment.
  void settle(const Texts& notes = {});
  /// The rank's own file, for sending.
  std::optional<RankImage> load();
  void store(int rank, RankImage image);
  void write_tables();

 private:
  /// Whether `step` finished. It must own what it uses, since it may be left running.
  bool attempt(std::function<void()> step);

  Ward& ward_;
  std::function<void()> meanwhile_;
  bool stuck_ = false;
};

/// The environment entries that say why a run ended.
Texts ending_notes(const Cause& cause, const std::string& message);

}  // namespace moebench::watch
