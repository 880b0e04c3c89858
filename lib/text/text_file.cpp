#include "text/text_file.hpp"

#include "base/error.hpp"
#include "base/files.hpp"

namespace moebench {
namespace {

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const unsigned tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80U >> tail) | (code >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3fU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) {
    const char32_t first = static_cast<unsigned char>(bytes[at]);
    const char32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >= 0xd800 && code < 0xdc00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code - 0xd800) << 10U) + (unit(at) & 0x3ffU);
    }
    append_utf8(text, code);
  }
  return text;
}

bool is_utf8(std::string_view bytes) {
  unsigned awaited = 0;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    if (((byte & 0xc0U) == 0x80) != (awaited > 0)) return false;
    awaited = awaited > 0    ? awaited - 1
              : byte >= 0xf0 ? 3
              : byte >= 0xe0 ? 2
              : byte >= 0xc0 ? 1
                             : 0;
  }
  return awaited == 0;
}

std::string to_utf8(std::string bytes) {
  // Without a mark, UTF-16 shows in its first character, which is ASCII in every format we read.
  const bool paired = bytes.size() >= 2 && bytes.size() % 2 == 0;
  if (bytes.starts_with("\xff\xfe") || (paired && bytes[0] != 0 && bytes[1] == 0)) {
    bytes = from_utf16(bytes, false);
  } else if (bytes.starts_with("\xfe\xff") || (paired && bytes[0] == 0 && bytes[1] != 0)) {
    bytes = from_utf16(bytes, true);
  } else if (!is_utf8(bytes)) {
    std::string text;
    for (const char c : bytes) append_utf8(text, static_cast<unsigned char>(c));
    return text;
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  return bytes;
}

void unify_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) return;
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && at + 1 < text.size() && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace

std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes) {
  std::string text = to_utf8(read_bytes(path, limit_bytes));
  if (text.find('\0') != std::string::npos) {
    throw InputError("{} holds binary data, not text; check that it is the right file",
                     path.string());
  }
  unify_line_ends(text);
  return text;
}

}  // namespace moebench
