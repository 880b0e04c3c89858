#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

struct UConverter;

namespace moebench {

/// Whether a run of NULs after some lines of text, as a crash leaves it, is a line's end or makes
/// the file binary.
enum class Padding { refused, allowed };

/// The one place where bytes become text. It gives a user's file as UTF-8 with "\n" line ends,
/// whether it was saved with a byte-order mark, as UTF-16, as Latin-1 or with CRLF or CR.
class TextReader {
 public:
  TextReader(const std::filesystem::path& path, std::size_t limit_bytes,
             Padding padding = Padding::refused)
      : bytes_(path, limit_bytes), padding_(padding) {}

  /// The next piece, or nothing at the end. Throws InputError for binary data.
  std::optional<std::string> next();
  const std::string& name() const { return bytes_.name(); }
  /// The first line so far that ends in NULs, or 0.
  std::size_t padded_line() const { return padded_line_; }

 private:
  void end_lines_at_padding(std::string& text);

  ByteReader bytes_;
  Padding padding_;
  std::shared_ptr<UConverter> from_;
  std::shared_ptr<UConverter> to_;
  bool after_cr_ = false;
  bool after_nul_ = false;
  std::size_t lines_before_padding_ = 0;
  std::size_t padded_line_ = 0;
};

std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes);

/// Removes the first line from `text`, and returns it without its end.
std::string_view take_line(std::string_view& text);

}  // namespace moebench
