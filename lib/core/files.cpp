#include "core/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/error.hpp"
#include "core/partial.hpp"
#include "core/units.hpp"

namespace moebench {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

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

std::string system_reason() { return std::generic_category().message(errno); }

std::string read_bytes(const std::filesystem::path& path, std::size_t limit_bytes) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw InputError("cannot read {}: {}; check the path", path.string(), system_reason());
  const auto enforce_limit = [&](std::size_t size) {
    if (size <= limit_bytes) return;
    throw InputError("{} is larger than the limit of {}; check that it is the right file",
                     path.string(), format_bytes(limit_bytes));
  };
  std::string bytes;
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) {
    enforce_limit(size);
    bytes.reserve(size);
  }
  std::array<char, 65536> chunk{};
  while (std::feof(file.get()) == 0) {
    const std::size_t got = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) {
      throw InputError("cannot read {}: {}; check the path", path.string(), system_reason());
    }
    enforce_limit(bytes.size() + got);
    bytes.append(chunk.data(), got);
  }
  return bytes;
}

std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes) {
  std::string text = to_utf8(read_bytes(path, limit_bytes));
  if (text.find('\0') != std::string::npos) {
    throw InputError("{} holds binary data, not text; check that it is the right file",
                     path.string());
  }
  unify_line_ends(text);
  return text;
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string partial = partial_path(path, getpid());
  File file(std::fopen(partial.c_str(), "wb"));
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fclose(file.release()) != 0 || std::rename(partial.c_str(), path.c_str()) != 0) {
    const std::string reason = system_reason();
    std::filesystem::remove(partial, ignored);
    throw RunError("cannot write {}: {}; free space or choose another --out", path.string(),
                   reason);
  }
}

}  // namespace moebench
