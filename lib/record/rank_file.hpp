#pragma once

#include <filesystem>

#include "record/case.hpp"

namespace moebench {

std::string rank_file_bytes(const RankRecord& record);

/// Writes the tables of docs/format.md under a temporary name, then renames the file.
void write_rank_file(const std::filesystem::path& path, const RankRecord& record);

/// Throws InputError, naming the file, if it is damaged, foreign or of a newer format.
RankRecord read_rank_file(const std::filesystem::path& path);

}  // namespace moebench
