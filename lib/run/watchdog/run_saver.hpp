#pragma once

#include "record/recovery.hpp"
#include "run/watchdog/rank_monitor.hpp"

namespace moebench::watch {

/// The steps by which a watchdog saves a run that ends early. The file system may be what hangs, so
/// each is given up once it stands still, and the rest with it.
class RunSaver {
 public:
  /// `meanwhile` is called about once a second while a step takes long.
  RunSaver(RankMonitor& monitor, std::function<void()> meanwhile)
      : monitor_(monitor), meanwhile_(std::move(meanwhile)) {}

  /// Prints the run's one message, stores it in the rank's file, and writes the tables if this
  /// rank has rank 0's folder.
  void report(const Cause& cause, const std::string& message);
  /// Turns the suspended rank's journal into its rank file, with `notes` in its environment.
  void write_rank_file(const Texts& notes = {});
  /// The rank's own file, for sending.
  std::optional<RankImage> load();
  void store(int rank, RankImage image);

 private:
  /// Whether `step` finished. It must own what it uses, since it may be left running.
  bool attempt(std::function<void()> step);

  RankMonitor& monitor_;
  std::function<void()> meanwhile_;
  bool stuck_ = false;
};

}  // namespace moebench::watch
