#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace moebench {

/// The file's bytes. Pipes work. Throws InputError if it is unreadable or over `limit_bytes`.
std::string read_bytes(const std::filesystem::path& path, std::size_t limit_bytes);

/// Makes missing folders. Readers see the old file or the new one, never a part.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// The system's words for the current `errno`.
std::string system_reason();

}  // namespace moebench
