#pragma once

#include <filesystem>
#include <string>

#include "record/case.hpp"

namespace moebench {

/// What is intact of a rank's file.
struct Salvage {
  /// If a journal's plan is damaged, this has 0 ranks and only the cases of the later entries.
  RankRecord record;
  /// Names the file and the bytes that were left out. A last entry that is cut off is no damage.
  std::string damage;
};

/// Throws InputError if nothing of it is intact.
Salvage salvage_journal(const std::filesystem::path& path);

/// Of a journal or an HDF5 file, which must hold `rank`. A damaged HDF5 file throws InputError.
Salvage salvage_rank(const std::filesystem::path& path, std::int64_t rank);

}  // namespace moebench
