#include "base/printable.hpp"

#include <unicode/utf8.h>

#include <cstdint>
#include <utility>

namespace moebench {
namespace {

/// The first character and its bytes.
std::pair<UChar32, std::size_t> first_character(std::string_view text) {
  std::size_t length = 0;
  UChar32 code = 0;
  // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): they are within the macro.
  U8_NEXT(text, length, text.size(), code);
  if (code < 0) return {static_cast<std::uint8_t>(text[0]), 1};
  return {code, length};
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  shown.reserve(text.size());
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if ((code < ' ' && code != '\t' && code != '\n') || (code >= 0x7f && code < 0xa0)) {
      shown += ' ';
    } else if (code >= 0x80 && length == 1) {
      shown += static_cast<char>(0xc0 | (code >> 6));
      shown += static_cast<char>(0x80 | (code & 0x3f));
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return shown;
}

}  // namespace moebench
