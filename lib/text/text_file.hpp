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

/// The one place where bytes become text. It gives a user's file as UTF-8 with "\n" line ends,
/// whether it was saved with a byte-order mark, as UTF-16, as Latin-1 or with CRLF or CR.
class TextReader {
 public:
  TextReader(const std::filesystem::path& path, std::size_t limit_bytes)
      : bytes_(path, limit_bytes) {}

  /// The next piece, or nothing at the end. Throws InputError for binary data.
  std::optional<std::string> next();
  const std::string& name() const { return bytes_.name(); }

 private:
  ByteReader bytes_;
  std::shared_ptr<UConverter> from_;
  std::shared_ptr<UConverter> to_;
  bool after_cr_ = false;
};

std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes);

/// Removes the first line from `text`, and returns it without its end.
std::string_view take_line(std::string_view& text);

}  // namespace moebench
