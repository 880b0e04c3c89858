#pragma once

#include <filesystem>
#include <optional>

#include "base/heartbeat.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "record/case.hpp"

namespace moebench {

/// A run's folder as all ranks see it: the same one, or on some nodes another of the same name.
/// All that is not const is collective.
class RunFolder {
 public:
  /// Makes it, and finds out who shares it with rank 0. Throws InputError on all ranks or none.
  RunFolder(std::filesystem::path path, MpiRanks& world, Heartbeat& heartbeat);

  const std::filesystem::path& path() const { return path_; }
  /// Whether what this rank writes appears in rank 0's folder.
  bool shared() const { return shared_[world_.rank()] != 0; }

  /// Copies to rank 0 the files that it cannot see, of the ranks that `offer` theirs. It takes them
  /// one at a time, so its memory does not grow with the job. Throws InputError on all ranks if one
  /// could not be copied, after copying the rest.
  void gather(bool offer = true);
  /// Rank 0's copy of this rank's record, where the folder is not shared. On rank 0, an empty
  /// `damage` gets that of the first damaged copy.
  std::optional<RankRecord> fetch_copy(std::string& damage);

 private:
  std::filesystem::path path_;
  MpiRanks& world_;
  Heartbeat& heartbeat_;
  std::vector<char> shared_;
};

}  // namespace moebench
