#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "text/text_file.hpp"

namespace moebench {

/// Without a terminal's colours, cursor moves and font switches.
std::string without_colour(std::string_view text);

/// The lines of a user's text file or pipe, without colour codes, read piece by piece.
class LineReader {
 public:
  /// Throws InputError if the file is unreadable, binary or over `limit_bytes`, or has a line over
  /// `line_limit_bytes` (1 MiB or more). Past the first MiB, reading throws it.
  LineReader(const std::filesystem::path& path, std::size_t limit_bytes,
             std::size_t line_limit_bytes = 64 * mib, Padding padding = Padding::refused)
      : text_(path, limit_bytes, padding), line_limit_bytes_(line_limit_bytes) {
    ahead(mib);
  }

  /// The next line without its end, valid until the next call of any reading function.
  std::optional<std::string_view> next();
  /// The start of the unread text, which stays unread: whole lines of at least `bytes`, or all.
  std::string_view ahead(std::size_t bytes);

  const std::string& name() const { return text_.name(); }
  /// The number of the line that `next` last gave, from 1.
  std::size_t line() const { return line_; }
  /// The first line that ends in NULs, and so may be cut short; 0 if none has been read ahead yet.
  std::size_t padded_line() const { return text_.padded_line(); }

 private:
  /// False at the end of the file.
  bool read_more();

  TextReader text_;
  std::size_t line_limit_bytes_;
  /// Whole lines, which are unread from `at_` on, and then the line whose end is still to come.
  std::string buffer_;
  std::string open_line_;
  std::size_t at_ = 0;
  std::size_t line_ = 0;
};

}  // namespace moebench
