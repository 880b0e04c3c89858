#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace moebench {

/// A user's text file as UTF-8 with "\n" line ends, whether it was saved with a byte-order mark,
/// as UTF-16, as Latin-1 or with CRLF or CR. Throws InputError for binary data.
std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes);

}  // namespace moebench
