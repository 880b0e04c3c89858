#include "base/printable.hpp"

#include <array>
#include <utility>

namespace moebench {
namespace {

/// The first character and its bytes. ICU is not used, since the installed library has this layer.
std::pair<char32_t, std::size_t> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::pair<char32_t, std::size_t> latin1{lead, 1};
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || length > text.size()) return latin1;
  char32_t code = lead & (0x7fU >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return latin1;
    code = (code << 6) | (byte & 0x3fU);
  }
  constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code < least[length] || code > 0x10ffff || surrogate ? latin1 : std::pair{code, length};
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
