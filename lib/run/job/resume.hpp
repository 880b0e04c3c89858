#pragma once

#include "base/options.hpp"
#include "run/job/run_folder.hpp"

namespace moebench {

/// The command and the options that shape its results, however they were ordered or left to their
/// defaults. A run is resumed only by the same.
std::string canonical_command(const std::string& name, std::span<const Option> options,
                              const Arguments& arguments);

/// What an interrupted run left for this rank. All of it is collective, and throws InputError on
/// all ranks or on none.
class EarlierAttempt {
 public:
  /// Refuses a run that is live, or has another command, rank count or plan than `planned`.
  EarlierAttempt(RunFolder& folder, MpiRanks& world, const RankRecord& planned,
                 Heartbeat& heartbeat);

  /// Whether no rank has a file, so that this is a new run.
  bool unused() const { return unused_; }
  /// Whether every rank has an undamaged record, without an incomplete case.
  bool finished() const;
  const RankRecord& record() const { return record_; }
  /// Whether this rank's folder has a later record than rank 0's.
  bool ahead_of_rank_0() const { return ahead_; }

  /// Gives `planned` the run's identity, and each case that all its ranks finished.
  void carry_into(RankRecord& planned) const;

 private:
  MpiRanks& world_;
  /// With 0 ranks if there is none.
  RankRecord record_;
  bool ahead_ = false;
  bool unused_ = false;
  /// That of one rank's journal, the same on all ranks.
  std::string damage_;
  /// The lowest rank that has a record, or -1.
  int first_stored_ = -1;
};

}  // namespace moebench
