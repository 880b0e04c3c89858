#include "text/colour.hpp"

#include <string_view>

namespace moebench {
namespace {

constexpr std::size_t longest_code = 64;

/// The length of the escape sequence that starts the text: a colour, a cursor move or a font.
std::size_t code_length(std::string_view text) {
  if (text.starts_with("\x1b(B")) return 3;
  if (!text.starts_with("\x1b[")) return 1;
  const std::size_t last = text.substr(0, longest_code).find_first_not_of("0123456789;:?", 2);
  return last != std::string_view::npos && text[last] >= '@' && text[last] <= '~' ? last + 1 : 1;
}

}  // namespace

void drop_colour(std::string& text, std::size_t start) {
  std::size_t kept = text.find('\x1b', start);
  if (kept == std::string::npos) return;
  for (std::size_t at = kept; at < text.size();) {
    if (text[at] == '\x1b') {
      at += code_length(std::string_view(text).substr(at));
    } else {
      text[kept++] = text[at++];
    }
  }
  text.resize(kept);
}

}  // namespace moebench
