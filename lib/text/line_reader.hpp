#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"

namespace moebench {

/// The lines of a user's text file, without a terminal's colour codes. A large file is read piece
/// by piece, and taken as UTF-8. Small files, pipes and UTF-16 go whole through `read_text`.
class LineReader {
 public:
  static constexpr std::size_t longest_line = 64 * mib;

  /// Throws InputError if the file is unreadable, binary or over `limit_bytes`. So does reading, as
  /// soon as it meets binary data or a line over `line_limit_bytes`.
  LineReader(const std::filesystem::path& path, std::size_t limit_bytes,
             std::size_t line_limit_bytes = longest_line);

  /// The next line without its end, valid until the next call of any reading function.
  std::optional<std::string_view> next();
  /// The start of the unread text, which stays unread: at least `bytes` of it, or all.
  std::string_view ahead(std::size_t bytes);

  const std::string& name() const { return name_; }
  /// The number of the line that `next` last gave, from 1.
  std::size_t line() const { return line_; }

 private:
  /// False at the end of the file.
  bool read_more();
  /// Drops the colour codes and limits the lines of what was added to the buffer at `start`.
  void vet(std::size_t start);

  std::string name_;
  std::size_t line_limit_bytes_;
  std::ifstream stream_;
  std::string buffer_;
  std::size_t at_ = 0;
  std::size_t line_ = 0;
  /// The length so far of the buffer's last line.
  std::size_t open_line_bytes_ = 0;
};

}  // namespace moebench
